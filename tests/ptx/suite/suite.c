#include "suite.h"

#include <elf.h>
#include <lz4.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zstd.h>

/* Memory ------------------------------------------------------------------------------------------------------- */

/* Each test has a process of its own, so the blocks are only kept in reach of the leak checker. */
static trap_t trap;
static arena_t arena = {.trap = &trap};

void *test_alloc(size_t size) { return arena_alloc(&arena, size, 1); }

char *test_format(const char *format, ...) {
  char *text = NULL;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  cr_assert(length >= 0);
  char *copy = arena_copy(&arena, text, (size_t)length + 1, 1);
  free(text);
  return copy;
}

char *repeated(const char *text, size_t count) {
  size_t length = strlen(text);
  char *result = test_alloc(length * count + 1);
  for (size_t i = 0; i < count; i++) memcpy(result + i * length, text, length + 1);
  return result;
}

span_t read_file(const char *path) {
  FILE *file = fopen(path, "rb");
  cr_assert(file && fseek(file, 0, SEEK_END) == 0, "%s cannot be read", path);
  size_t size = (size_t)ftell(file);
  char *bytes = test_alloc(size);
  rewind(file);
  cr_assert(fread(bytes, 1, size, file) == size);
  fclose(file);
  return (span_t){bytes, size};
}

span_t joined(span_t first, span_t second) {
  char *bytes = test_alloc(first.size + second.size);
  memcpy(bytes, first.at, first.size);
  memcpy(bytes + first.size, second.at, second.size);
  return (span_t){bytes, first.size + second.size};
}

/* Made-up images ----------------------------------------------------------------------------------------------- */

static void put(char *at, size_t size, uint64_t value) { memcpy(at, &value, size); }

static span_t packed(const entry_t *entry) {
  span_t plain = entry->contents;
  size_t capacity = 2 * plain.size + 1024;
  char *bytes = test_alloc(capacity);
  if (entry->flags & ZSTD) return (span_t){bytes, ZSTD_compress(bytes, capacity, plain.at, plain.size, 1)};
  if (entry->flags & LZ4)
    return (span_t){bytes, (size_t)LZ4_compress_default(plain.at, bytes, (int)plain.size, (int)capacity)};
  return plain;
}

/* The offsets are written out here, and are not the reader's structs, so that a mistake in those shows. */
static span_t make_entry(const entry_t *entry) {
  span_t options = span_of(entry->options ? entry->options : ""), payload = packed(entry);
  size_t header_size = align_up(72 + options.size + 1, 8), payload_size = align_up(payload.size + 1, 8);
  char *bytes = test_alloc(header_size + payload_size);
  put(bytes, 2, span_starts_with(entry->contents, ELFMAG) ? 2 : 1);
  put(bytes + 2, 2, 0x101);
  put(bytes + 4, 4, header_size);
  put(bytes + 8, 8, payload_size);
  put(bytes + 20, 4, 64);
  put(bytes + 28, 4, entry->arch);
  put(bytes + 40, 8, 0x11 | entry->flags);
  if (entry->flags & (LZ4 | ZSTD)) {
    put(bytes + 16, 4, payload.size);
    put(bytes + 56, 8, entry->contents.size);
  }
  put(bytes + 64, 4, 72);
  put(bytes + 68, 4, options.size);
  memcpy(bytes + 72, options.at, options.size);
  memcpy(bytes + header_size, payload.at, payload.size);
  return (span_t){bytes, header_size + payload_size};
}

span_t make_fatbin(const entry_t *entries, size_t count) {
  span_t body = span_of("");
  for (size_t i = 0; i < count; i++) body = joined(body, make_entry(&entries[i]));
  char header[16];
  put(header, 4, 0xba55ed50);
  put(header + 4, 2, 1);
  put(header + 6, 2, sizeof header);
  put(header + 8, 8, body.size);
  return joined((span_t){header, sizeof header}, body);
}

span_t make_cubin(const char *variable, const char *section) {
  enum { STRINGS = 1, SYMBOLS, DATA, SECTION_COUNT };
  enum { KERNEL_NAME = 1, SECTION_NAME = 8, VARIABLE_NAME = 40, IS_KERNEL = 0x10 };
  typedef struct {
    Elf64_Ehdr header;
    char strings[128];
    Elf64_Sym symbols[3];
    Elf64_Shdr sections[SECTION_COUNT];
  } cubin_t;
  cubin_t *cubin = test_alloc(sizeof *cubin);
  cubin->header = (Elf64_Ehdr){.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB},
                               .e_type = ET_EXEC,
                               .e_machine = EM_CUDA,
                               .e_shoff = offsetof(cubin_t, sections),
                               .e_shentsize = sizeof(Elf64_Shdr),
                               .e_shnum = SECTION_COUNT,
                               .e_shstrndx = STRINGS};
  cubin->sections[STRINGS] =
      (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = offsetof(cubin_t, strings), .sh_size = sizeof cubin->strings};
  cubin->sections[SYMBOLS] = (Elf64_Shdr){.sh_type = SHT_SYMTAB,
                                          .sh_offset = offsetof(cubin_t, symbols),
                                          .sh_size = sizeof cubin->symbols,
                                          .sh_link = STRINGS,
                                          .sh_entsize = sizeof(Elf64_Sym)};
  cubin->sections[DATA] = (Elf64_Shdr){.sh_name = SECTION_NAME, .sh_type = SHT_NOBITS};
  cubin->strings[KERNEL_NAME] = 'k';
  cubin->symbols[1] = (Elf64_Sym){.st_name = KERNEL_NAME, .st_info = STT_FUNC, .st_other = IS_KERNEL, .st_shndx = DATA};
  if (variable) {
    snprintf(cubin->strings + SECTION_NAME, VARIABLE_NAME - SECTION_NAME, "%s", section);
    snprintf(cubin->strings + VARIABLE_NAME, sizeof cubin->strings - VARIABLE_NAME, "%s", variable);
    cubin->symbols[2] = (Elf64_Sym){.st_name = VARIABLE_NAME, .st_info = STT_OBJECT, .st_shndx = DATA, .st_size = 4};
  }
  return (span_t){(const char *)cubin, sizeof *cubin};
}

/* Rewriting ---------------------------------------------------------------------------------------------------- */

#ifdef PTXAS
static void assemble(const char *text) {
  char path[] = "/tmp/kedge-ptx-XXXXXX", target[16];
  int file = mkstemp(path);
  cr_assert(file >= 0 && write(file, text, strlen(text)) == (ssize_t)strlen(text));
  close(file);
  cr_assert(sscanf(text, ".version %*s .target %15s", target) == 1);
  char *arguments[] = {PTXAS, "-arch", target, path, "-o", test_format("%s.cubin", path), NULL};
  pid_t child = 0;
  int status = -1;
  cr_assert(posix_spawn(&child, PTXAS, NULL, NULL, arguments, environ) == 0 && waitpid(child, &status, 0) == child);
  unlink(path);
  unlink(arguments[5]);
  cr_expect(status == 0, "ptxas refused:\n%s", text);
}
#else
static void assemble(const char *text) { (void)text; }
#endif

const ptx_variants_t *rewrite_in(ptx_code_t *code, ptx_query_t query, bool reads_record_late) {
  ptx_variants_t *variants = test_alloc(sizeof *variants);
  ptx_request_t request = {.early = true, .indirect = true, .reads_record_late = reads_record_late};
  cr_assert(code && ptx_rewrite(code, &query, &request, variants) == KEDGE_OK);
  if (variants->text) assemble(variants->text);
  return variants;
}

const ptx_variants_t *rewrite_image(span_t image, ptx_query_t query) {
  ptx_code_t *code = ptx_open_image(image.at, image.size);
  const ptx_variants_t *variants = rewrite_in(code, query, false);
  ptx_close(code);
  return variants;
}

const ptx_variants_t *rewrite_text(const char *text) { return rewrite_image(span_of(text), K_FOR(0, 90)); }

const ptx_variants_t *rewrite_checked_image(span_t image, ptx_query_t query) {
  ptx_code_t *code = ptx_open_image(image.at, image.size);
  ptx_variants_t *variants = test_alloc(sizeof *variants);
  cr_assert(code &&
            ptx_rewrite(code, &query, &(ptx_request_t){.checked = true, .max_registers = 40}, variants) == KEDGE_OK);
  ptx_close(code);
  if (variants->text) assemble(variants->text);
  return variants;
}

static void expect_verdict(const ptx_verdict_t *verdict, const char *entry_name, ptx_reason_t reason,
                           const char *detail, int line) {
  cr_expect(verdict->reason == reason && (!detail || strstr(verdict->detail, detail)),
            "line %d: the verdict is %s (%s), not %s (%s)", line, ptx_explain(verdict->reason)->name, verdict->detail,
            ptx_explain(reason)->name, detail ? detail : "");
  cr_expect((entry_name != NULL) == (verdict->reason == PTX_ACCEPTED), "line %d: the entry belies the verdict", line);
}

void expect_verdicts(const ptx_variants_t *variants, ptx_reason_t early, ptx_reason_t indirect, const char *detail,
                     int line) {
  expect_verdict(&variants->facts.early, variants->early_name, early, detail, line);
  expect_verdict(&variants->facts.indirect, variants->indirect_name, indirect, detail, line);
}

static char *without_spaces(const char *text) {
  char *result = test_alloc(strlen(text) + 1), *end = result;
  for (; *text; text++)
    if (!strchr(" \t\n", *text)) *end++ = *text;
  return result;
}

bool has_in_order(const char *text, const char *const *pieces) {
  cr_assert(text, "there is no module");
  for (const char *rest = without_spaces(text); *pieces; pieces++) {
    const char *piece = without_spaces(*pieces);
    rest = strstr(rest, piece);
    if (!rest) return false;
    rest += strlen(piece);
  }
  return true;
}
