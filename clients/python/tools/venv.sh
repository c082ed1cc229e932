# shellcheck shell=bash

# Puts on the PATH an environment with the packages of tools/NAME.txt, making it if that list has changed.
use_venv() {
  local list=tools/$1.txt venv
  venv=$(cd ../.. && pwd)/.tools/python-$1
  if ! cmp --silent "$list" "$venv/installed"; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$list"
    cp "$list" "$venv/installed"
  fi
  PATH=$venv/bin:$PATH
}
