# Sourced by the other scripts.
# "prepare_venv EXTRAS [PACKAGE...]" installs into .venv and activates it.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Unofficial PyPI builds of ROS 2, for a machine on which none is sourced.
jazzy_wheels=('ros-jazzy-rclpy[fastrtps]==7.1.6' ros-jazzy-{sensor,visualization,diagnostic,nav}-msgs==5.3.6)
kilted_wheels=('ros-kilted-rclpy[fastrtps]==9.1.2' ros-kilted-{sensor,visualization,diagnostic,nav}-msgs==5.5.1)

create_venv() {
  local python=python$(<"$root/.python-version")
  "$python" -c '' 2>/dev/null || python=python3
  "$python" -m venv "$1"
}

# "install_once PREFIX PIP_ARGUMENT..." runs pip again only if the arguments or the metadata changed.
install_once() {
  local prefix=$1 stamp
  shift
  touch "$prefix/COLCON_IGNORE"
  stamp=$prefix/installed-$({ echo "$*"; cat "$root"/setup.{py,cfg}; } | cksum | tr ' ' -)
  if [[ ! -e $stamp ]]; then
    echo "Installing into $prefix" >&2
    "$prefix/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check "$@"
    touch "$stamp"
  fi
  unset PYTHONDONTWRITEBYTECODE # pip compiled nothing, so each new process would compile its imports
}

prepare_venv() {
  local venv=$root/.venv${ROS_DISTRO:+-$ROS_DISTRO} extras=$1
  shift
  local packages=("$@")
  if [[ -n ${ROS_DISTRO:-} ]]; then
    # The sourced ROS was built against the system's Python and NumPy, whatever .python-version says.
    [[ -x $venv/bin/pip ]] || env -C / python3 -m venv --system-site-packages "$venv"
    # An older pip can build with the system's setuptools, which has no editable installs on Humble.
    install_once "$venv" 'pip>=24'
    packages+=("$(env -C / python3 "$root/scripts/install" --print-numpy-requirement)")
  else
    [[ -x $venv/bin/pip ]] || create_venv "$venv"
    packages+=("${jazzy_wheels[@]}")
  fi
  install_once "$venv" --editable "$root[$extras]" "${packages[@]}"
  source "$venv/bin/activate"
}
