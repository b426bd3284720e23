#include "model/op_kind.h"

const op_kind_info_t OP_KINDS[OP_KIND_COUNT] = {
    [OP_KERNEL] = {"kernel", RUNS_ON_DEVICE, .runs_user_code = true, .counts_as_launch = true},
    [OP_COPY] = {"copy", RUNS_ON_EITHER, .placed_with_target = true},
    [OP_FILL] = {"fill", RUNS_ON_EITHER, .is_builtin_kernel = true, .counts_as_launch = true,
                 .placed_with_target = true},
    [OP_FOLD] = {"fold", RUNS_ON_EITHER, .is_builtin_kernel = true, .counts_as_launch = true},
    [OP_CALLBACK] = {"callback", RUNS_ON_HOST, .runs_user_code = true, .calls_user = true},
    [OP_ENQUEUE] = {"enqueue", RUNS_ON_DEVICE, .runs_user_code = true, .calls_user = true, .counts_as_launch = true},
    [OP_CONTROL] = {"control", RUNS_ON_HOST, .uses_lie_apart = true},
    [OP_SIZES] = {"sizes", RUNS_ON_HOST, .uses_lie_apart = true},
    [OP_JOIN] = {"join", RUNS_ON_EITHER},
    [OP_GUARD] = {"guard", RUNS_ON_HOST, .is_check = true},
    [OP_INSPECT] = {"inspect", RUNS_ON_HOST, .is_check = true},
};
