/* Prints the verdict on each kernel in a file, and then the share that can be rewritten. */
#include "ptx/ptx.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char USAGE[] = "usage: ptx_tool [-d ARCH] [-v ARCH] [-k NAME] [-c COUNT] [-l] [-p] [-o FOLDER] FILE\n"
                            "  FILE       PTX, a cubin, a fatbin, or a shared library, which is loaded\n"
                            "  -d ARCH    the device's architecture; default: 90\n"
                            "  -v ARCH    the virtual architecture; default: the newest that has PTX\n"
                            "  -k NAME    only the kernel with this mangled name\n"
                            "  -c COUNT   write the checked variant, with at most so many registers\n"
                            "  -l         read records only after the wait\n"
                            "  -p         print each rewritten module\n"
                            "  -o FOLDER  write each rewritten module there, as NUMBER.ptx\n";

typedef struct {
  ptx_query_t query;
  ptx_request_t request;
  bool prints;
  const char *folder;
} settings_t;

typedef struct {
  char **names;
  size_t count;
} names_t;

static _Noreturn void fail(const char *subject, const char *complaint) {
  fprintf(stderr, "ptx_tool: %s: %s\n", subject, complaint);
  exit(1);
}

static void require_memory(bool has_memory) {
  if (!has_memory) fail("memory", "there is not enough");
}

static double cpu_milliseconds(void) { return 1000.0 * (double)clock() / CLOCKS_PER_SEC; }

static bool is_shared_library(const char *bytes, size_t size) {
  Elf64_Ehdr header;
  if (size < sizeof header) return false;
  memcpy(&header, bytes, sizeof header);
  return memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine != EM_CUDA;
}

static ptx_code_t *open_library(const char *path) {
  char *full_path = realpath(path, NULL);
  require_memory(full_path);
  void *library = dlopen(full_path, RTLD_LAZY | RTLD_LOCAL);
  free(full_path);
  struct link_map *map = NULL;
  if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0) fail(path, dlerror());
  return ptx_open_object(map->l_ld);
}

static ptx_code_t *open_file(const char *path) {
  struct stat status;
  int file = open(path, O_RDONLY);
  if (file < 0 || fstat(file, &status) != 0) fail(path, "it cannot be opened");
  size_t size = (size_t)status.st_size;
  const char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (bytes == MAP_FAILED) fail(path, "it is empty, or is not a file");
  return is_shared_library(bytes, size) ? open_library(path) : ptx_open_image(bytes, size);
}

static void add_name(void *context, const char *name, size_t length) {
  names_t *names = context;
  names->names = realloc(names->names, (names->count + 1) * sizeof *names->names);
  require_memory(names->names);
  names->names[names->count] = strndup(name, length);
  require_memory(names->names[names->count++]);
}

static void write_module(const char *folder, size_t number, const char *text) {
  char *path = NULL;
  require_memory(asprintf(&path, "%s/%zu.ptx", folder, number) >= 0);
  FILE *file = fopen(path, "w");
  if (!file || fputs(text, file) < 0 || fclose(file) != 0) fail(path, "it cannot be written");
  free(path);
}

static void print_verdict(const char *variant, const ptx_verdict_t *verdict) {
  const ptx_explanation_t *explanation = ptx_explain(verdict->reason);
  printf("  %s: %s", variant, explanation->name);
  if (verdict->detail[0]) printf(" (%s)", verdict->detail);
  if (verdict->reason != PTX_ACCEPTED) printf(". %s %s", explanation->why, explanation->cure);
  printf("\n");
}

static void print_facts(size_t number, const char *name, const ptx_facts_t *facts) {
  static const char *const ANSWERS[] = {[PTX_NO] = "no", [PTX_MAYBE] = "maybe", [PTX_YES] = "yes"};
  printf("kernel %zu: %s\n", number, name);
  print_verdict("early", &facts->early);
  print_verdict("indirect", &facts->indirect);
  print_verdict("checked", &facts->checked);
  printf("  uses a variable: %s %s\n", ANSWERS[facts->uses_variable], facts->variable);
  printf("  synchronizes its grid: %s\n", ANSWERS[facts->syncs_grid]);
  if (!facts->has_ptx) return;
  printf("  record: %u bytes, aligned to %u; size@offset of each parameter:", facts->record_size,
         facts->record_alignment);
  for (uint32_t i = 0; i < facts->parameter_count; i++)
    printf(" %u@%u", facts->parameters[i].size, facts->parameters[i].record_offset);
  printf("\n");
}

static void report(ptx_code_t *code, const names_t *names, const settings_t *settings) {
  size_t early_count = 0, indirect_count = 0, checked_count = 0;
  double first_ms = 0, others_ms = 0;
  for (size_t number = 0; number < names->count; number++) {
    ptx_query_t query = settings->query;
    query.name = names->names[number];
    ptx_variants_t variants;
    double start = cpu_milliseconds();
    require_memory(ptx_rewrite(code, &query, &settings->request, &variants) == KEDGE_OK);
    *(number ? &others_ms : &first_ms) += cpu_milliseconds() - start;
    print_facts(number, query.name, &variants.facts);
    early_count += variants.facts.early.reason == PTX_ACCEPTED;
    indirect_count += variants.facts.indirect.reason == PTX_ACCEPTED;
    checked_count += variants.facts.checked.reason == PTX_ACCEPTED;
    if (variants.text && settings->prints) puts(variants.text);
    if (variants.text && settings->folder) write_module(settings->folder, number, variants.text);
    ptx_variants_clear(&variants);
  }
  printf("%zu kernels: %zu early, %zu indirect, %zu checked\n", names->count, early_count, indirect_count,
         checked_count);
  printf("CPU time: %.2f ms for the first, %.2f ms for all the others\n", first_ms, others_ms);
}

static unsigned read_number(const char *text) {
  char *end = NULL;
  unsigned long number = strtoul(text, &end, 10);
  if (*end || number == 0 || number > 999) fail(text, "give a number such as 90");
  return (unsigned)number;
}

static settings_t read_settings(int argc, char **argv) {
  settings_t settings = {.query.device_arch = 90};
  for (int option; (option = getopt(argc, argv, "d:v:k:c:lpo:")) != -1;) {
    switch (option) {
    case 'd': settings.query.device_arch = read_number(optarg); break;
    case 'v': settings.query.virtual_arch = read_number(optarg); break;
    case 'k': settings.query.name = optarg; break;
    case 'c': settings.request.max_registers = read_number(optarg); break;
    case 'l': settings.request.reads_record_late = true; break;
    case 'p': settings.prints = true; break;
    case 'o': settings.folder = optarg; break;
    default: fputs(USAGE, stderr); exit(2);
    }
  }
  if (optind != argc - 1) {
    fputs(USAGE, stderr);
    exit(2);
  }
  settings.request.early = settings.prints || settings.folder;
  settings.request.indirect = settings.request.early;
  settings.request.checked = settings.request.max_registers;
  return settings;
}

int main(int argc, char **argv) {
  settings_t settings = read_settings(argc, argv);
  ptx_code_t *code = open_file(argv[optind]);
  require_memory(code);
  names_t names = {0};
  if (!settings.query.name)
    require_memory(ptx_list_kernels(code, settings.query.device_arch, add_name, &names) == KEDGE_OK);
  /* If no kernel was found, asking for any name gives the reason. */
  const char *name = settings.query.name ? settings.query.name : "(none)";
  if (!names.count) add_name(&names, name, strlen(name));
  report(code, &names, &settings);
  for (size_t i = 0; i < names.count; i++) free(names.names[i]);
  free(names.names);
  ptx_close(code);
  return 0;
}
