# shellcheck shell=bash
# Installs what with-samba-dc needs. The tests start their own domain controllers. Source this file.
samba_packages=(samba samba-ad-provision samba-dsdb-modules samba-vfs-modules winbind python3-samba
  ldap-utils krb5-user iproute2)
if ! dpkg -s "${samba_packages[@]}" >/dev/null 2>&1; then
  apt-get -o DPkg::Lock::Timeout=300 update -qq
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -qq --no-install-recommends \
    "${samba_packages[@]}"
fi
