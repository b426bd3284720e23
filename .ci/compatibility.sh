# shellcheck shell=bash
# The stage of .ci/run that checks that programs built against the release keep working without recompiling.
# shellcheck disable=SC2154 # .ci/run sets `root` and `builds`

RELEASE=dbb1dc6 # the commit

# install_libraries SOURCE BUILD PREFIX [CMAKE OPTION...]: with the debug information that abidiff reads.
install_libraries() {
  local root=$1 build=$2 prefix=$3
  CC=gcc CXX=g++ configure -DCMAKE_BUILD_TYPE=Debug -DCMAKE_INSTALL_LIBDIR=lib -DKEDGE_SAMPLES=OFF "${@:4}"
  compile kedge kedge_static kedge_mpi
  rm -rf "$prefix"
  cmake --install "$build" --prefix "$prefix" >/dev/null
}

stage_compatibility() {
  local folder=$builds/compatibility
  local source=$folder/$RELEASE released=$folder/released today=$folder/today
  git cat-file -e "$RELEASE^{commit}" 2>/dev/null ||
    fail "The released commit $RELEASE is not in this checkout's history. In a shallow clone: git fetch --unshallow"
  mkdir -p "$source"
  git archive "$RELEASE" | tar -x -C "$source"

  install_libraries "$source" "$source.build" "$released" -DKEDGE_TESTS=OFF
  install_libraries "$root" "$today.build" "$today" -DKEDGE_TESTS=ON -DKEDGE_NCCL=OFF # which the release lacks
  python3 .ci/abi.py "$released" "$today" runtime/package/released.h

  local double=
  if [[ -d $today.build/tests/double/driver ]]; then
    build=$today.build compile cuda_double
    double=$today.build/tests/double/driver/libcuda.so
  fi
  root=$root/.ci/released build=$folder/samples CC=gcc CXX=g++ configure "-DCMAKE_PREFIX_PATH=$released" \
    "-DRELEASED_SOURCE=$source" "-DTODAYS_LIBRARIES=$today/lib" "-DDOUBLE=$double"
  build=$folder/samples compile all
  ctest --test-dir "$folder/samples" --output-on-failure --no-tests=error --parallel "$(nproc)"
}
