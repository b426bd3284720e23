/* The ABI on 64-bit machines. Compiled programs and foreign-function interfaces depend on these numbers: a struct that
 * starts with `struct_size` may grow at its end, an enum may too, and nothing else may change. */
#include "suite.h"

SUITE_OPENED_BY(layout, NULL);

static void expect_counting(int first, const int *values, size_t count) {
  FOR_RANGE (i, count) expect_equal(values[i], first + i, "an enumerator");
}

#define COUNTS_FROM(type, first, ...) \
  (expect_eq(sizeof(type), 4), expect_counting(first, (int[]){__VA_ARGS__}, LENGTH(((int[]){__VA_ARGS__}))))

Test(layout, of_the_public_structs) {
  PIN(kedge_node, 8, AT(graph, 0), AT(index, 4));
  PIN(kedge_error, 528, AT(status, 0), AT(code, 4), AT(node, 8), AT(message, 16));
  PIN(kedge_runtime_desc, 56, AT(struct_size, 0), AT(backend, 4), AT(ordinals, 8), AT(device_count, 16),
      AT(workers, 20), AT(spin_us, 24), AT(check, 28), AT(shuffle_seed, 32), AT(only_device, 40), AT(no_peers, 49));
  PIN(kedge_device_info, 576, AT(struct_size, 0), AT(backend, 4), AT(name, 8), AT(note, 264), AT(ordinal, 520),
      AT(capability_major, 524), AT(capability_minor, 528), AT(multiprocessors, 532), AT(driver_version, 536),
      AT(toolkit_version, 540), AT(memory, 544), AT(free_memory, 552), AT(peers, 560), AT(speed, 568));
  PIN(kedge_link_info, 24, AT(struct_size, 0), AT(through_host, 4), AT(latency_us, 8), AT(bytes_per_us, 16));
  PIN(kedge_buffer_desc, 104, AT(struct_size, 0), AT(name, 8), AT(home, 16), AT(scratch, 24), AT(external, 25),
      AT(type, 28), AT(element_size, 32), AT(count, 40), AT(rows, 48), AT(pitch, 56), AT(place, 64), AT(constant, 72),
      AT(run_count, 76), AT(run_rows, 84), AT(run_pitch, 92));
  PIN(kedge_store_desc, 72, AT(struct_size, 0), AT(name, 8), AT(type, 16), AT(element_size, 24), AT(count, 32),
      AT(rows, 40), AT(devices, 48), AT(halo, 56), AT(replicated, 64));
  PIN(kedge_view, 40, AT(graph, 0), AT(buffer, 4), AT(first, 8), AT(count, 16), AT(first_row, 24), AT(rows, 32));
  PIN(kedge_arg, 64, AT(opaque, 0));
  PIN(kedge_args, 16, AT(items, 0), AT(count, 8));
  PIN(kedge_nodes, 16, AT(items, 0), AT(count, 8));
  PIN(kedge_dim, 12, AT(x, 0), AT(y, 4), AT(z, 8));
  PIN(kedge_kernel, 56, AT(struct_size, 0), AT(name, 8), AT(image, 16), AT(image_size, 24), AT(handle, 32),
      AT(generated, 40), AT(image_is_constant, 48));
  PIN(kedge_size, 8, AT(graph, 0), AT(index, 4));
  PIN(kedge_run_dim, 24, AT(x, 0), AT(y, 8), AT(z, 16));
  PIN(kedge_size_desc, 88, AT(struct_size, 0), AT(name, 8), AT(from, 16), AT(most, 80));
  PIN(kedge_window_desc, 80, AT(struct_size, 0), AT(bounds, 8), AT(first, 48), AT(count, 56), AT(first_row, 64),
      AT(rows, 72));
  PIN(kedge_kernel_desc, 160, AT(struct_size, 0), AT(name, 8), AT(kernel, 16), AT(grid, 24), AT(block, 36),
      AT(shared_bytes, 48), AT(args, 56), AT(after, 72), AT(place, 88), AT(cost_us, 96), AT(cooperative, 104),
      AT(cluster, 108), AT(run_grid, 120), AT(run_shared_bytes, 144), AT(allow_races, 152));
  PIN(kedge_copy_desc, 112, AT(struct_size, 0), AT(name, 8), AT(from, 16), AT(to, 56), AT(after, 96));
  PIN(kedge_fill_desc, 136, AT(struct_size, 0), AT(name, 8), AT(to, 16), AT(value, 56), AT(after, 120));
  PIN(kedge_span, 32, AT(data, 0), AT(count, 8), AT(rows, 16), AT(pitch, 24));
  PIN(kedge_task, 72, AT(args, 0), AT(arg_count, 8), AT(user, 16), AT(run_user, 24), AT(run_index, 32), AT(stream, 40),
      AT(state, 48), AT(place, 56), AT(ticket, 64));
  PIN(kedge_callback_desc, 104, AT(struct_size, 0), AT(name, 8), AT(call, 16), AT(on_skip, 24), AT(on_cancel, 32),
      AT(user, 40), AT(args, 48), AT(after, 64), AT(on_loop, 80), AT(rendezvous, 81), AT(cost_us, 88), AT(tickets, 96));
  PIN(kedge_buffer_info, 136, AT(struct_size, 0), AT(type, 4), AT(element_size, 8), AT(label, 16), AT(varies, 128));
  PIN(kedge_stream_state, 24, AT(open, 0), AT(close, 8), AT(user, 16));
  PIN(kedge_enqueue_desc, 120, AT(struct_size, 0), AT(name, 8), AT(state, 16), AT(call, 24), AT(cpu_call, 32),
      AT(user, 40), AT(args, 48), AT(after, 64), AT(place, 80), AT(replayable, 84), AT(cost_us, 88),
      AT(shares_state, 96), AT(rendezvous, 97), AT(on_skip, 104), AT(tickets, 112));
  PIN(kedge_condition, 120, AT(view, 0), AT(size, 40), AT(is, 48), AT(than, 56));
  PIN(kedge_loop_desc, 176, AT(struct_size, 0), AT(name, 8), AT(count, 16), AT(run_count, 24), AT(condition, 32),
      AT(at_least_once, 152), AT(must_converge, 153), AT(after, 160));
  PIN(kedge_if_desc, 152, AT(struct_size, 0), AT(name, 8), AT(condition, 16), AT(after, 136));
  PIN(kedge_live_desc, 24, AT(struct_size, 0), AT(memory_limit, 8), AT(max_pending, 16));
  PIN(kedge_drop_desc, 72, AT(struct_size, 0), AT(buffer, 8), AT(discard, 48), AT(release, 56), AT(user, 64));
  PIN(kedge_live_info, 88, AT(struct_size, 0), AT(nodes, 8), AT(pending, 16), AT(hits, 24), AT(misses, 32),
      AT(replays, 40), AT(bytes_to_device, 48), AT(bytes_to_host, 56), AT(bytes_between_devices, 64), AT(evictions, 72),
      AT(device_memory, 80));
  PIN(kedge_plan_desc, 32, AT(struct_size, 0), AT(max_in_flight, 4), AT(memory_limit, 8), AT(no_replay, 16),
      AT(host_memory_limit, 24));
  PIN(kedge_binding, 56, AT(buffer, 0), AT(home, 40), AT(bytes, 48));
  PIN(kedge_stream, 16, AT(handle, 0), AT(device, 8));
  PIN(kedge_run_desc, 80, AT(struct_size, 0), AT(params, 8), AT(params_size, 16), AT(bindings, 24),
      AT(binding_count, 32), AT(after, 40), AT(after_count, 48), AT(on_done, 56), AT(user, 64), AT(on_loop, 72),
      AT(trace, 73));
  PIN(kedge_plan_info, 104, AT(struct_size, 0), AT(nodes, 8), AT(transfers, 16), AT(launches, 24), AT(segments, 32),
      AT(memory_edges, 40), AT(bytes_to_device, 48), AT(bytes_to_host, 56), AT(bytes_between_devices, 64),
      AT(device_memory, 72), AT(segments_streamed, 80), AT(segments_replayed, 88), AT(host_memory, 96));
}

Test(layout, of_what_the_kernel_macros_build_into_user_code) {
  PIN(kedge_parameter_, 12, AT(size, 0), AT(alignment, 4), AT(kind, 8), AT(written, 10));
  PIN(kedge_record_head_, 16, AT(grid, 0), AT(first_block, 12));
  PIN(kedge_batch_, 24, AT(records, 0), AT(stride, 8), AT(count, 12), AT(blocks_each, 16));
  PIN(kedge_generated_, 88, AT(struct_size, 0), AT(parameter_count, 4), AT(parameters, 8), AT(cpu_entry, 16),
      AT(find, 24), AT(gpu_entry, 32), AT(batched_entry, 40), AT(may_start_early, 48), AT(pointee_types, 56),
      AT(block_entry, 64), AT(find_shared_memory, 72), AT(function, 80));
  PIN(kedge_meeting_, 48, AT(function, 0), AT(file, 8), AT(line, 16), AT(thread, 20), AT(scope, 24), AT(lanes, 28),
      AT(value, 32), AT(present, 40));
  PIN(kedge_block_, 336, AT(meet, 0), AT(fail, 8), AT(record, 16), AT(index, 24), AT(size, 36), AT(first_thread, 48),
      AT(has_met, 60), AT(votes, 64), AT(values, 72), AT(function, 328));
}

Test(layout, of_the_enums) {
  COUNTS_FROM(kedge_status, 0, KEDGE_OK, KEDGE_ERROR_INVALID, KEDGE_ERROR_CYCLE, KEDGE_ERROR_LIMIT,
              KEDGE_ERROR_NO_MEMORY, KEDGE_ERROR_UNSUPPORTED, KEDGE_ERROR_DRIVER, KEDGE_ERROR_DEVICE_LOST,
              KEDGE_ERROR_CALLBACK, KEDGE_ERROR_CHECK, KEDGE_ERROR_CANCELLED, KEDGE_ERROR_TIMEOUT, KEDGE_ERROR_DEADLOCK,
              KEDGE_ERROR_IO);
  COUNTS_FROM(kedge_backend, 0, KEDGE_BACKEND_AUTO, KEDGE_BACKEND_CUDA, KEDGE_BACKEND_CPU);
  COUNTS_FROM(kedge_type, 1, KEDGE_U8, KEDGE_I8, KEDGE_U16, KEDGE_I16, KEDGE_U32, KEDGE_I32, KEDGE_U64, KEDGE_I64,
              KEDGE_F32, KEDGE_F64, KEDGE_F16, KEDGE_BF16);
  COUNTS_FROM(kedge_reduction, 1, KEDGE_REDUCE_SUM, KEDGE_REDUCE_MIN, KEDGE_REDUCE_MAX);
  COUNTS_FROM(kedge_kind, 0, KEDGE_KIND_UNKNOWN, KEDGE_KIND_INTEGER, KEDGE_KIND_FLOAT, KEDGE_KIND_POINTER);
  COUNTS_FROM(kedge_outcome, 0, KEDGE_NODE_UNKNOWN, KEDGE_NODE_DONE, KEDGE_NODE_FAILED, KEDGE_NODE_SKIPPED,
              KEDGE_NODE_NOT_TAKEN);
  COUNTS_FROM(kedge_comparison, 0, KEDGE_UNEQUAL, KEDGE_EQUAL, KEDGE_LESS, KEDGE_GREATER);
  expect_eq(KEDGE_HOST, -1);
  expect_eq(KEDGE_PINNED, -2);
  expect_eq(KEDGE_DEVICE(3), 0x103);
  expect_eq(KEDGE_PENDING, INT32_MIN);
  expect_eq(KEDGE_SKIP, INT32_MIN + 1);
}
