#include "ptx/verdict.h"

static const ptx_explanation_t EXPLANATIONS[PTX_REASON_COUNT] = {
    [PTX_ACCEPTED] = {"accepted", "It can be rewritten.", "Nothing needs to change."},
    [PTX_MALFORMED] = {"malformed", "Its code is damaged, or is in a form that kedge cannot read.",
                       "Build it with CUDA 12.4 to 13, or give its PTX as the kernel's image."},
    [PTX_TOO_LARGE] = {"too large", "Its code is past a limit of kedge's reader.",
                       "Move the kernel to a smaller source file, or make it smaller."},
    [PTX_NOT_FOUND] = {"not found", "No code for this GPU in its image, program or library has a kernel of that name.",
                       "Build it with nvcc, or give its PTX as the kernel's image."},
    [PTX_RELOCATABLE] = {"relocatable", "It was built as relocatable device code, so its PTX is not the whole of it.",
                         "Build its file without -rdc=true, -dc and -dlto."},
    [PTX_NO_PTX] = {"no PTX", "There is no PTX for the virtual architecture that it was compiled from.",
                    "Keep that PTX: use -arch=sm_90, or CUDA_ARCHITECTURES 90 and not 90-real."},
    [PTX_AMBIGUOUS] = {"ambiguous", "Different kernels in one program or library have its name.",
                       "Rename it, or put it in an unnamed namespace, or build every copy with the same options."},
    [PTX_DEBUG] = {"debug", "It was compiled for debugging.", "Build it without -G. Using -lineinfo does no harm."},
    [PTX_OPTIONS] = {"options", "It was compiled with an option for ptxas that a variant would lack.",
                     "Build it without that -Xptxas option."},
    [PTX_GRID_SYNC] = {"grid sync", "It synchronizes its grid, or reads the state that a cooperative launch sets.",
                       "Split it into two kernels where it synchronizes."},
    [PTX_CLUSTERS] = {"clusters", "It uses thread block clusters.", "Use a version of it that has no clusters."},
    [PTX_DYNAMIC_PARALLELISM] = {"dynamic parallelism", "It launches work from the device.",
                                 "Add that work to the graph as nodes instead."},
    [PTX_FUNCTION_ADDRESS] = {"function address",
                              "It takes a function's address or calls through one, and addresses differ in a variant.",
                              "Replace function pointers and virtual calls with templates or a switch."},
    [PTX_EXTERNAL_FUNCTION] = {"external function", "It calls a function that its PTX does not define.",
                               "Define the function in the kernel's own source file."},
    [PTX_VARIABLE] = {"variable",
                      "It uses a __device__, __constant__, __managed__ or static variable, of which a variant would "
                      "have its own copy.",
                      "Pass the data as an argument or a view."},
    [PTX_OWN_RELEASE] = {"own release", "It lets later kernels start early by itself.",
                         "Remove its launch_dependents, or its cudaTriggerProgrammaticLaunchCompletion."},
    [PTX_UNKNOWN] = {"unknown", "It has an instruction, register or directive that kedge does not know.",
                     "Avoid that feature in this kernel."},
    [PTX_OLD_GPU] = {"old GPU", "This GPU cannot start a kernel early.",
                     "Use a GPU of compute capability 9.0 or later."},
    [PTX_TEXTURE] = {"texture", "It uses a texture or a surface, whose cache may be stale after an early start.",
                     "Read the data through a pointer."},
    [PTX_OLD_WARPS] = {"old warps", "It was compiled for a GPU whose warps run in lockstep, and it may rely on that.",
                       "Build it for compute_70 or later."},
    [PTX_UNTRACEABLE] = {"untraceable", "It touches global memory in a way that kedge cannot follow.",
                         "Use plain loads and stores there while you check it."},
    [PTX_PARAMETERS_FULL] = {"parameters full", "Its parameters leave no room for one more.",
                             "Pass the large parameter through a pointer."},
    [PTX_PARAMETER_ADDRESS] = {"parameter address", "It uses a parameter in a way that needs the parameter space.",
                               "Pass that parameter through a pointer, or without __grid_constant__."},
    [PTX_GRID_REGISTER] = {"grid register",
                           "It reads gridDim or blockIdx.z in a function that was not inlined, or reads its grid in a "
                           "way that a record cannot supply.",
                           "Mark that function __forceinline__, or pass it the value."},
    [PTX_NOT_COMPILED] = {"not compiled", "The driver could not compile its variant.",
                          "Use a driver that is as new as the CUDA toolkit."},
    [PTX_SPILLS] = {"spills", "Its variant spills more registers than it does.",
                    "Relax its __launch_bounds__ or -maxrregcount."},
    [PTX_FEWER_THREADS] = {"fewer threads", "Its variant allows fewer threads in a block than it does.",
                           "Give it __launch_bounds__."},
};

const ptx_explanation_t *ptx_explain(ptx_reason_t reason) { return &EXPLANATIONS[reason]; }

void copy_printable(char *to, size_t capacity, span_t from) {
  size_t length = MIN(from.size, capacity - 1);
  for (size_t i = 0; i < length; i++) to[i] = from.at[i] >= ' ' && from.at[i] <= '~' ? from.at[i] : '?';
  to[length] = 0;
}

void verdict_note(ptx_verdict_t *verdict, ptx_reason_t reason, span_t detail) {
  if (reason == PTX_ACCEPTED || (verdict->reason != PTX_ACCEPTED && verdict->reason <= reason)) return;
  verdict->reason = reason;
  copy_printable(verdict->detail, sizeof verdict->detail, detail);
}

void verdict_merge(ptx_verdict_t *verdict, const ptx_verdict_t *other) {
  verdict_note(verdict, other->reason, span_of(other->detail));
}

void give_up(trap_t *trap, ptx_reason_t reason, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  error_vset(&trap->error, KEDGE_ERROR_UNSUPPORTED, format, arguments);
  va_end(arguments);
  trap->error.code = (int)reason;
  trap_spring(trap);
}

bool verdict_try(trap_t *trap, void (*body)(void *), void *context, ptx_verdict_t *verdict) {
  jmp_buf outer_exit;
  memcpy(outer_exit, trap->exit, sizeof outer_exit);
  kedge_status status = trap_call(trap, body, context);
  memcpy(trap->exit, outer_exit, sizeof outer_exit);
  if (status == KEDGE_OK) return true;
  if (status != KEDGE_ERROR_UNSUPPORTED) trap_spring(trap);
  verdict_note(verdict, (ptx_reason_t)trap->error.code, span_of(trap->error.message));
  return false;
}
