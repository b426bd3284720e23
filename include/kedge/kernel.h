/* Macros that make a kedge_kernel. Those that give a `const kedge_kernel *` give a static one, and may be used on any
 * thread, also inside a callback. They record the kind of each parameter (integer, float, pointer or const pointer)
 * where the language can tell it, so that planning refuses arguments of the wrong kind. They also record what type of
 * number a pointer points to, which check mode compares with the buffer's.
 *
 * For a kernel that you already have, under nvcc, or with kedge/cuda_on_cpu.h for the CPU backend:
 *
 *   KEDGE_GLOBAL(function)               gives the kedge_kernel of a __global__ function or template instance
 *   KEDGE_EXPORT_GLOBAL(name, function)  at file scope, makes it available to other files as KEDGE_KERNEL(name)
 *
 * For a kernel that also runs on the CPU backend, in C or CUDA C++:
 *
 *   KEDGE_DEFINE_KERNEL(scale, (float *, x), (float, factor), (int, n)) {
 *     int i = blockIdx.x * blockDim.x + threadIdx.x;
 *     if (i < n) x[i] *= factor;
 *   }
 *
 *   KEDGE_KERNEL(name)                   gives the kedge_kernel of a kernel that was defined, exported or declared
 *   KEDGE_DECLARE_KERNEL(name)           declares a kernel from another file, so that C can launch a .cu file's kernels
 *   KEDGE_DEFINE_GPU_KERNEL(name, ...)   is like KEDGE_DEFINE_KERNEL, but has a CPU entry only with kedge/cuda_on_cpu.h
 *   KEDGE_DEVICE_FUNCTION                marks a function that a kernel's body calls
 *
 * The body is ordinary kernel code with up to 16 parameters. The macro makes a CPU entry from it. Under nvcc it also
 * makes a GPU entry, and a batched GPU entry that runs many nodes in one launch. These rules follow:
 *
 * - The CPU entry runs a block's threads one after another. A body that needs __syncthreads, shared memory or warp
 *   operations must use KEDGE_DEFINE_GPU_KERNEL. The atomics of kedge/atomic.h work in every entry.
 * - In the body, blockIdx, threadIdx, blockDim and gridDim are parameters that shadow CUDA's variables. CUDA's blockIdx
 *   and gridDim differ from these in a batched launch, so pass them to any function that needs them. If you cannot, use
 *   KEDGE_GLOBAL.
 * - A replay may start the kernel while its predecessor is still ending; the entry then waits before the body. The
 *   compiler can move read-only loads above that wait, so a kernel with a `__restrict__` parameter is never started
 *   early. Give such a parameter to any body that uses __ldg. */
#ifndef KEDGE_KERNEL_H
#define KEDGE_KERNEL_H

#include <kedge.h>
#include <kedge/atomic.h>

/* The rest of this file is private. These types and constants are compiled into programs, so they are fixed, except
 * that kedge_generated_ and kedge_block_ may gain fields at their ends. */

typedef struct {
  uint32_t size, alignment;
  uint16_t kind;    /* a kedge_kind */
  uint16_t written; /* whether it is a pointer to non-const data; set only for a macro-defined kernel */
} kedge_parameter_;

/* A record holds one node's launch. It is a struct of this head and then the kernel's parameters. */
typedef struct {
  kedge_dim grid;
  uint32_t first_block; /* the index of this node's first block in the batch's grid */
} kedge_record_head_;

/* The parameter of a batched entry. The entry's grid has the blocks of all the records, one record after another. */
typedef struct {
  const char *records;
  uint32_t stride, count;
  uint32_t blocks_each; /* the blocks of each record, or 0 if the records differ in that */
} kedge_batch_;

/* A meeting is a barrier or a warp operation. Its scope says who takes part: the block, the lanes of a mask, or those
 * lanes that happen to make the same call. */
enum { KEDGE_WHOLE_BLOCK_, KEDGE_MASKED_LANES_, KEDGE_ACTIVE_LANES_ };

/* One thread's call of a meeting, on the CPU backend. */
typedef struct {
  const char *function, *file;
  uint32_t line;
  uint32_t thread; /* its number in the block */
  uint32_t scope, lanes;
  uint64_t value;   /* what it brings */
  uint32_t present; /* After a meeting of a warp: the lanes that took part. */
} kedge_meeting_;

/* The block that a block entry runs. The entry runs `first_thread`, and then the later ones until `has_met` is set. */
typedef struct kedge_block_ {
  void (*meet)(struct kedge_block_ *, kedge_meeting_ *); /* returns once the others have come */
  void (*fail)(struct kedge_block_ *, const kedge_meeting_ *, const char *reason); /* does not return */
  const void *record;
  kedge_dim index, size, first_thread;
  bool has_met;
  uint32_t votes;         /* After a barrier: how many threads brought a value other than 0. */
  uint64_t values[32];    /* After a meeting of a warp: the value of each lane that was present. */
  void (*function)(void); /* that of the kernel's kedge_generated_ */
} kedge_block_;

/* The dynamic shared memory of a block entry has room for both of these. */
enum { KEDGE_MOST_SHARED_BYTES_ = 227 << 10, KEDGE_SHARED_GUARD_BYTES_ = 1024 };

typedef struct {
  uint32_t struct_size, parameter_count;
  const kedge_parameter_ *parameters;
  void (*cpu_entry)(const void *record, kedge_dim block_index, kedge_dim block);
  int (*find)(const void *entry, void **handle); /* looks up the CUkernel of a GPU entry */
  const void *gpu_entry, *batched_entry;
  bool may_start_early;         /* the GPU entries wait for their predecessor, and no load can move above that wait */
  const uint8_t *pointee_types; /* NULL, or for each parameter the kedge_type that it points to, or 0 */
  /* kedge/cuda_on_cpu.h sets these two. The CPU backend then uses them in place of `cpu_entry`. */
  void (*block_entry)(kedge_block_ *);
  void *(*find_shared_memory)(void); /* gives the calling thread's dynamic shared memory, or NULL if none is declared */
  void (*function)(void); /* the __global__ function to call, where many kernels have the same `block_entry` */
} kedge_generated_;

/* Lists of parameters: KEDGE_EACH_(f, kernel, (type, name)...) is f(type, name) for each. ------------------------- */

#define KEDGE_EACH_0_(f, kernel)
#define KEDGE_EACH_1_(f, kernel, a) f a
#define KEDGE_EACH_2_(f, kernel, a, ...) f a KEDGE_EACH_1_(f, kernel, __VA_ARGS__)
#define KEDGE_EACH_3_(f, kernel, a, ...) f a KEDGE_EACH_2_(f, kernel, __VA_ARGS__)
#define KEDGE_EACH_4_(f, kernel, a, ...) f a KEDGE_EACH_3_(f, kernel, __VA_ARGS__)
#define KEDGE_EACH_5_(f, kernel, a, ...) f a KEDGE_EACH_4_(f, kernel, __VA_ARGS__)
#define KEDGE_EACH_6_(f, kernel, a, ...) f a KEDGE_EACH_5_(f, kernel, __VA_ARGS__)
#define KEDGE_EACH_7_(f, kernel, a, ...) f a KEDGE_EACH_6_(f, kernel, __VA_ARGS__)
#define KEDGE_EACH_8_(f, kernel, a, ...) f a KEDGE_EACH_7_(f, kernel, __VA_ARGS__)
#define KEDGE_EACH_9_(f, kernel, a, ...) f a KEDGE_EACH_8_(f, kernel, __VA_ARGS__)
#define KEDGE_EACH_10_(f, kernel, a, ...) f a KEDGE_EACH_9_(f, kernel, __VA_ARGS__)
#define KEDGE_EACH_11_(f, kernel, a, ...) f a KEDGE_EACH_10_(f, kernel, __VA_ARGS__)
#define KEDGE_EACH_12_(f, kernel, a, ...) f a KEDGE_EACH_11_(f, kernel, __VA_ARGS__)
#define KEDGE_EACH_13_(f, kernel, a, ...) f a KEDGE_EACH_12_(f, kernel, __VA_ARGS__)
#define KEDGE_EACH_14_(f, kernel, a, ...) f a KEDGE_EACH_13_(f, kernel, __VA_ARGS__)
#define KEDGE_EACH_15_(f, kernel, a, ...) f a KEDGE_EACH_14_(f, kernel, __VA_ARGS__)
#define KEDGE_EACH_16_(f, kernel, a, ...) f a KEDGE_EACH_15_(f, kernel, __VA_ARGS__)
#define KEDGE_COUNT_(...) KEDGE_PICK_(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, unused)
#define KEDGE_PICK_(kernel, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...) count
#define KEDGE_EACH_(f, ...) KEDGE_EACH_OF_(KEDGE_COUNT_(__VA_ARGS__), f, __VA_ARGS__)
#define KEDGE_EACH_OF_(count, ...) KEDGE_EACH_NAMED_(count, __VA_ARGS__)
#define KEDGE_EACH_NAMED_(count, ...) KEDGE_EACH_##count##_(__VA_ARGS__)
#define KEDGE_FIRST_(first, ...) first
#define KEDGE_REST_(...) KEDGE_AFTER_FIRST_(__VA_ARGS__)
#define KEDGE_AFTER_FIRST_(first, ...) __VA_ARGS__

/* NOLINTBEGIN(bugprone-macro-parentheses): these take types and declare names. */
#define KEDGE_AS_PARAMETER_(type, name) , type name
#define KEDGE_AS_ARGUMENT_(type, name) , name
#define KEDGE_AS_MEMBER_(type, name) type name;
#define KEDGE_FROM_RECORD_(type, name) , kedge_record_->name
#define KEDGE_DESCRIBE_(type, name) {sizeof(type), __alignof__(type), KEDGE_KIND_OF_(type), KEDGE_WRITTEN_(type)},
#define KEDGE_AND_UNRESTRICTED_(type, name) &&!KEDGE_RESTRICTED_(type)
#define KEDGE_AS_POINTEE_TYPE_(type, name) KEDGE_POINTEE_TYPE_(type),
#define KEDGE_UNUSED_ __attribute__((unused))

/* Bytes are left out, since a pointer to those may walk any buffer. */
#define KEDGE_NUMBERS_(f)                                                                                      \
  f(short, KEDGE_I16) f(unsigned short, KEDGE_U16) f(int, KEDGE_I32) f(unsigned, KEDGE_U32) f(long, KEDGE_I64) \
      f(unsigned long, KEDGE_U64) f(long long, KEDGE_I64) f(unsigned long long, KEDGE_U64) f(float, KEDGE_F32) \
          f(double, KEDGE_F64)

#ifdef __cplusplus
template <class T> struct kedge_pointee_ : std::integral_constant<uint8_t, 0> {};
#define KEDGE_POINTEE_(T, id)                                                      \
  template <> struct kedge_pointee_<T *> : std::integral_constant<uint8_t, id> {}; \
  template <> struct kedge_pointee_<const T *> : kedge_pointee_<T *> {};
KEDGE_NUMBERS_(KEDGE_POINTEE_)
#ifdef __CUDACC__
struct __half;
struct __nv_bfloat16;
KEDGE_POINTEE_(__half, KEDGE_F16)
KEDGE_POINTEE_(__nv_bfloat16, KEDGE_BF16)
#endif
#define KEDGE_POINTEE_TYPE_(type) kedge_pointee_<kedge_plain_t_<type>>::value
template <class T> struct kedge_plain_ { typedef T type; };
template <class T> struct kedge_plain_<T *__restrict__> { typedef T *type; };
template <class T> using kedge_plain_t_ = typename kedge_plain_<typename std::remove_cv<T>::type>::type;
template <class T> constexpr bool kedge_written_() {
  return std::is_pointer<T>::value && !std::is_const<typename std::remove_pointer<T>::type>::value;
}
template <class T> struct kedge_restricted_ : std::false_type {};
template <class T> struct kedge_restricted_<T *__restrict__> : std::true_type {};
#define KEDGE_RESTRICTED_(T) kedge_restricted_<typename std::remove_cv<T>::type>::value
#define KEDGE_KIND_OF_(type) kedge_kind_<kedge_plain_t_<type>>()
#define KEDGE_WRITTEN_(type) kedge_written_<kedge_plain_t_<type>>()
#define KEDGE_DECLARE_KERNEL(name) extern "C" const kedge_kernel *name##_kedge_kernel(void)
#else
#define KEDGE_KIND_OF_(type) KEDGE_KIND_(*(type *)0)
#define KEDGE_POINTEE_(T, id) T * : id, const T * : id,
#define KEDGE_POINTEE_TYPE_(type) _Generic(*(type *)0, KEDGE_NUMBERS_(KEDGE_POINTEE_) default : 0)
/* A comma expression drops its operand's qualifiers. Both sides then get `const` and `volatile` back, so they differ
 * only if the type had `restrict`. */
#define KEDGE_RESTRICTED_(type) \
  !__builtin_types_compatible_p(const volatile __typeof__(type) *, const volatile __typeof__(((void)0, *(type *)0)) *)
/* A conditional between a pointer and a `void *` is a `void *` with the qualifiers of the first one's target. */
#define KEDGE_WRITTEN_(type)                                                                                       \
  _Generic(1 ? KEDGE_POINTER_OR_(*(type *)0, (char *)0) : (void *)"", const void * : 0, const volatile void * : 0, \
           default                                                                                                 \
           : KEDGE_IS_(*(type *)0, (void *)0))
#define KEDGE_DECLARE_KERNEL(name) const kedge_kernel *name##_kedge_kernel(void)
#endif

/* Entries ------------------------------------------------------------------------------------------------------- */

/* kedge/cuda_on_cpu.h replaces these three. */
#define KEDGE_INDEX_(name) KEDGE_UNUSED_ kedge_dim name
#define KEDGE_BLOCK_ENTRY_(name, ...)
#define KEDGE_BLOCK_FIELDS_(name) NULL, NULL

#define KEDGE_BODY_(qualifiers, name, ...)                                                                   \
  qualifiers void name##_kedge_body(KEDGE_INDEX_(blockIdx), KEDGE_INDEX_(threadIdx), KEDGE_INDEX_(blockDim), \
                                    KEDGE_INDEX_(gridDim) KEDGE_EACH_(KEDGE_AS_PARAMETER_, __VA_ARGS__))

#define KEDGE_WITH_CPU_(name, ...)                                                                         \
  static void name##_kedge_cpu(const void *record, kedge_dim block_index, kedge_dim block) {               \
    const struct name##_kedge_record *kedge_record_ = (const struct name##_kedge_record *)record;          \
    kedge_dim thread;                                                                                      \
    for (thread.z = 0; thread.z < block.z; thread.z++)                                                     \
      for (thread.y = 0; thread.y < block.y; thread.y++)                                                   \
        for (thread.x = 0; thread.x < block.x; thread.x++)                                                 \
          name##_kedge_body(block_index, thread, block,                                                    \
                            kedge_record_->kedge_head_.grid KEDGE_EACH_(KEDGE_FROM_RECORD_, __VA_ARGS__)); \
  }
#define KEDGE_WITH_CPU_ENTRY_(name) name##_kedge_cpu
#define KEDGE_WITHOUT_CPU_(name, ...)
#define KEDGE_WITHOUT_CPU_ENTRY_(name) NULL

#ifdef __cplusplus
/* Through an argument of this type, kedge.hpp finds a function of kedge/cuda_on_cpu.h, whichever was included first. */
struct kedge_on_cpu_tag_ {};

/* Describes the parameters of a __global__ function, and leaves its entries to the caller. */
template <class... T> kedge_generated_ kedge_signature_(void (*)(T...)) {
  static const kedge_parameter_ parameters[] = {{sizeof(T), alignof(T), KEDGE_KIND_OF_(T), 0}..., {}};
  static const uint8_t pointee_types[] = {KEDGE_POINTEE_TYPE_(T)..., 0};
  kedge_generated_ generated = {};
  generated.struct_size = sizeof generated;
  generated.parameter_count = sizeof...(T);
  generated.parameters = parameters;
  generated.pointee_types = pointee_types;
  return generated;
}
#define KEDGE_STATIC_KERNEL_(name, ...)                                                                            \
  ([] {                                                                                                            \
    static const kedge_generated_ kedge_entries_ = __VA_ARGS__;                                                    \
    static const kedge_kernel kedge_kernel_ = {sizeof(kedge_kernel), name, NULL, 0, NULL, &kedge_entries_, false}; \
    return &kedge_kernel_;                                                                                         \
  }())
#define KEDGE_EXPORT_GLOBAL(name, ...)                             \
  KEDGE_DECLARE_KERNEL(name) { return KEDGE_GLOBAL(__VA_ARGS__); } \
  KEDGE_DECLARE_KERNEL(name)
#endif

#ifdef __CUDACC__
#define KEDGE_DEVICE_FUNCTION static __host__ __device__ inline
#define KEDGE_GPU_FUNCTION_ static __device__ inline

static inline int kedge_find_(const void *entry, void **handle) { return cudaGetKernel((cudaKernel_t *)handle, entry); }
__device__ inline kedge_dim kedge_dim_(uint3 v) { return {v.x, v.y, v.z}; }

/* Finds the record of this block, and the block's place in that record's grid. */
__device__ inline const void *kedge_enter_batch_(const kedge_batch_ &batch, kedge_dim *block_index) {
  auto head = [&](unsigned i) { return (const kedge_record_head_ *)(batch.records + (size_t)i * batch.stride); };
  unsigned low = batch.blocks_each ? blockIdx.x / batch.blocks_each : 0;
  for (unsigned high = batch.blocks_each ? low + 1 : batch.count; high - low > 1;) {
    unsigned middle = (low + high) / 2;
    (head(middle)->first_block <= blockIdx.x ? low : high) = middle;
  }
  unsigned block = blockIdx.x - head(low)->first_block;
  kedge_dim grid = head(low)->grid;
  *block_index = {block % grid.x, block / grid.x % grid.y, block / grid.x / grid.y};
  return head(low);
}

/* Waits for the previous kernel to end, if this one was started early by programmatic dependent launch (PDL). */
__device__ inline void kedge_await_predecessor_() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

#define KEDGE_GPU_(name, ...)                                                                                  \
  static __global__ void name##_kedge_gpu(KEDGE_REST_(unused KEDGE_EACH_(KEDGE_AS_PARAMETER_, __VA_ARGS__))) { \
    kedge_await_predecessor_();                                                                                \
    name##_kedge_body(kedge_dim_(::blockIdx), kedge_dim_(::threadIdx), kedge_dim_(::blockDim),                 \
                      kedge_dim_(::gridDim) KEDGE_EACH_(KEDGE_AS_ARGUMENT_, __VA_ARGS__));                     \
  }
#define KEDGE_BATCHED_(name, ...)                                                                                 \
  static __global__ void name##_kedge_batched(kedge_batch_ batch) {                                               \
    kedge_dim block_index;                                                                                        \
    const name##_kedge_record kedge_own_ = *(const name##_kedge_record *)kedge_enter_batch_(batch, &block_index); \
    const name##_kedge_record *kedge_record_ = &kedge_own_;                                                       \
    kedge_await_predecessor_();                                                                                   \
    name##_kedge_body(block_index, kedge_dim_(::threadIdx), kedge_dim_(::blockDim),                               \
                      kedge_record_->kedge_head_.grid KEDGE_EACH_(KEDGE_FROM_RECORD_, __VA_ARGS__));              \
  }
#define KEDGE_GPU_ENTRIES_(name) kedge_find_, (const void *)name##_kedge_gpu, (const void *)name##_kedge_batched

template <class... T> kedge_generated_ kedge_generate_(void (*function)(T...)) {
  kedge_generated_ generated = kedge_signature_(function);
  generated.find = kedge_find_;
  generated.gpu_entry = (const void *)function;
  return generated;
}
#define KEDGE_GLOBAL(...) KEDGE_STATIC_KERNEL_(#__VA_ARGS__, kedge_generate_(__VA_ARGS__))
#else
#define KEDGE_DEVICE_FUNCTION static inline
#define KEDGE_GPU_FUNCTION_ KEDGE_UNUSED_ static inline
#define KEDGE_GPU_(name, ...)
#define KEDGE_BATCHED_(name, ...)
#define KEDGE_GPU_ENTRIES_(name) NULL, NULL, NULL
#endif

#define KEDGE_DEFINE_(qualifiers, cpu, name, ...) KEDGE_DEFINE_NAMED_(qualifiers, cpu, name, __VA_ARGS__)
#define KEDGE_DEFINE_NAMED_(qualifiers, cpu, name, ...)                                                   \
  KEDGE_BODY_(qualifiers, name, __VA_ARGS__);                                                             \
  struct name##_kedge_record {                                                                            \
    kedge_record_head_ kedge_head_;                                                                       \
    KEDGE_EACH_(KEDGE_AS_MEMBER_, __VA_ARGS__)                                                            \
  };                                                                                                      \
  cpu##_(name, __VA_ARGS__) KEDGE_BLOCK_ENTRY_(name, __VA_ARGS__) KEDGE_GPU_(name, __VA_ARGS__)           \
      KEDGE_BATCHED_(name, __VA_ARGS__) KEDGE_DECLARE_KERNEL(name);                                       \
  KEDGE_DECLARE_KERNEL(name) {                                                                            \
    static const kedge_parameter_ parameters[] = {KEDGE_EACH_(KEDGE_DESCRIBE_, __VA_ARGS__){0, 0, 0, 0}}; \
    static const uint8_t pointee_types[] = {KEDGE_EACH_(KEDGE_AS_POINTEE_TYPE_, __VA_ARGS__) 0};          \
    static const kedge_generated_ entries = {sizeof(kedge_generated_),                                    \
                                             KEDGE_COUNT_(__VA_ARGS__),                                   \
                                             parameters,                                                  \
                                             cpu##_ENTRY_(name),                                          \
                                             KEDGE_GPU_ENTRIES_(name),                                    \
                                             true KEDGE_EACH_(KEDGE_AND_UNRESTRICTED_, __VA_ARGS__),      \
                                             pointee_types,                                               \
                                             KEDGE_BLOCK_FIELDS_(name),                                   \
                                             NULL};                                                       \
    static const kedge_kernel kernel = {sizeof(kedge_kernel), #name, NULL, 0, NULL, &entries, false};     \
    return &kernel;                                                                                       \
  }                                                                                                       \
  KEDGE_BODY_(qualifiers, name, __VA_ARGS__)
/* NOLINTEND(bugprone-macro-parentheses) */

#define KEDGE_DEFINE_KERNEL(...) \
  KEDGE_DEFINE_(KEDGE_DEVICE_FUNCTION, KEDGE_WITH_CPU, KEDGE_FIRST_(__VA_ARGS__, unused), __VA_ARGS__)
#define KEDGE_DEFINE_GPU_KERNEL(...) \
  KEDGE_DEFINE_(KEDGE_GPU_FUNCTION_, KEDGE_WITHOUT_CPU, KEDGE_FIRST_(__VA_ARGS__, unused), __VA_ARGS__)
#define KEDGE_KERNEL(name) name##_kedge_kernel()

#endif
