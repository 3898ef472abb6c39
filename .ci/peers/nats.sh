# shellcheck shell=bash
# Installs nats-server. The tests start their own. Source this file.
if ! PATH=$PATH:/usr/sbin command -v nats-server >/dev/null; then
    apt-get -o DPkg::Lock::Timeout=600 update -qq
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -qq \
        --no-install-recommends nats-server
fi
