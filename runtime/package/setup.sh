# shellcheck shell=bash
# The set-up that samples/run, tests/run and .ci/run share. They source it.
#   KEDGE_BUILD          where to build; default: build/ in the checkout
#   KEDGE_CMAKE_OPTIONS  further options for CMake, separated by spaces

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=${KEDGE_BUILD:-$root/build}

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

# The system's Python may have a module that the first one on the PATH lacks.
python_has() {
  python3 -c "import $1" || /usr/bin/python3 -c "import $1"
}

# Goes by what a Debian package provides, so that one from anywhere else counts too.
have() {
  case $1 in
    g++) command -v "${CXX:-c++}" ;;
    ninja-build) command -v ninja ;;
    libuv1-dev) pkg-config --exists libuv ;;
    libexif-dev | libjpeg-dev | libpng-dev | libzstd-dev | liblz4-dev) pkg-config --exists "${1%-dev}" ;;
    zlib1g-dev) pkg-config --exists zlib ;;
    libcriterion-dev) pkg-config --exists criterion ;;
    libnanopb-dev) ! command -v dpkg || dpkg -s "$1" ;; # only makes tests start faster
    python3-numpy) python_has numpy ;;
    python3-pip) python_has 'numpy, pip' ;; # The tests use the Python that has NumPy.
    python3-dev) python_has 'os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' ;;
    python3-pil) python_has PIL ;;
    dpkg-dev) ! command -v dpkg || command -v dpkg-shlibdeps ;;
    octave-dev) command -v mkoctfile ;;
    libopenmpi-dev) command -v mpicc && mpicc -E -include mpi.h -xc /dev/null ;;
    openmpi-bin) command -v mpiexec ;;
    libmpich-dev) mpicc.mpich -E -include mpi.h -xc /dev/null ;;
    mpich) command -v mpiexec.mpich ;;
    abigail-tools) command -v abidiff ;;
    graphviz) command -v dot ;;
    nodejs) command -v node ;;
    libnode-dev) node -e "fs.accessSync(path.join(process.execPath, '../../include/node/node_api.h'))" ;;
    *) command -v "$1" ;;
  esac >/dev/null 2>&1
}

# need PACKAGE...: installs whichever are missing, of these and of what every build needs.
need() {
  local package missing=() sudo=()
  for package in g++ cmake ninja-build pkg-config libuv1-dev libzstd-dev liblz4-dev \
    libexif-dev libjpeg-dev libpng-dev zlib1g-dev "$@"; do
    have "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  have apt-get || fail "Install these packages, given by their names in Debian, and run this again: ${missing[*]}"
  if ((EUID != 0)); then
    have sudo || fail "Run this as root, then try again: apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  "${sudo[@]}" apt-get update -qq >&2 || echo "Going on with the package lists as they are." >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2 ||
    fail "Could not install ${missing[*]}"
}

# configure OPTION...: says nothing unless it fails, or is the first time.
configure() {
  local options log
  read -ra options <<<"${KEDGE_CMAKE_OPTIONS:-}"
  [[ -f $build/CMakeCache.txt ]] || echo "Configuring in $build" >&2
  log=$(CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} cmake -S "$root" -B "$build" "$@" "${options[@]}" 2>&1) || fail "$log"
}

# compile TARGET...: keeps standard output for the program that follows.
compile() {
  cmake --build "$build" --parallel "$(nproc)" --target "$@" >&2
}
