# shellcheck shell=bash
# Installs impacket and exports MSMQ_IMPACKET_PYTHON, the interpreter that has it. Source this file.
impacket_version=0.13.1
impacket_venv=${XDG_CACHE_HOME:-$HOME/.cache}/msmq-peers/impacket-$impacket_version
export MSMQ_IMPACKET_PYTHON=$impacket_venv/bin/python
if ! "$MSMQ_IMPACKET_PYTHON" -c 'import impacket' 2>/dev/null; then
  python3 -m venv "$impacket_venv"
  "$MSMQ_IMPACKET_PYTHON" -m pip install --quiet --disable-pip-version-check "impacket==$impacket_version"
fi
