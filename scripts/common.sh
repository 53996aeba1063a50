# Shared by the scripts here. Source it from the repository's root.

VENVS="$PWD/target/venvs"

# install_uv: adds uv to PATH, and installs it into $VENVS if it is absent.
install_uv() {
  command -v uv >/dev/null && return
  [ -x "$VENVS/uv/bin/uv" ] || { python3 -m venv "$VENVS/uv" && "$VENVS/uv/bin/pip" install --quiet uv; }
  PATH="$PATH:$VENVS/uv/bin"
}

# venv NAME: installs tests/requirements/NAME.txt into $VENVS/NAME. Other arguments are passed to `uv pip install`.
venv() {
  local name=$1
  shift
  install_uv
  [ -x "$VENVS/$name/bin/python" ] || uv venv --quiet --python python3 "$VENVS/$name"
  uv pip install --quiet --python "$VENVS/$name" --requirement "tests/requirements/$name.txt" "$@"
}
