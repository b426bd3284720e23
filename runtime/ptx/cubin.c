#include "ptx/cubin.h"

#include "ptx/limits.h"
#include "ptx/verdict.h"
#include "ptx/vocabulary.h"

#include <elf.h>

enum { SYMBOL_IS_KERNEL = 0x10 /* in st_other */, SYMBOL_TYPE_VARIABLE = 13 /* in relocatable code */ };

typedef struct {
  span_t bytes;
  trap_t *trap;
  uint64_t sections_offset, section_count;
  span_t section_names;
} elf_t;

static void require(const elf_t *elf, bool holds, const char *field) {
  if (!holds) give_up(elf->trap, PTX_MALFORMED, "a cubin has a bad %s", field);
}

bool is_cubin(span_t bytes) { return span_starts_with(bytes, ELFMAG); }

static Elf64_Shdr section_at(const elf_t *elf, uint64_t index) {
  Elf64_Shdr section;
  require(elf, index < elf->section_count, "section number");
  memcpy(&section, elf->bytes.at + elf->sections_offset + index * sizeof section, sizeof section);
  return section;
}

static span_t contents_of(const elf_t *elf, Elf64_Shdr section, uint32_t type) {
  require(elf, section.sh_type == type && span_holds(elf->bytes, section.sh_offset, section.sh_size), "section");
  return (span_t){elf->bytes.at + section.sh_offset, section.sh_size};
}

static span_t string_at(const elf_t *elf, span_t strings, uint32_t offset) {
  require(elf, offset < strings.size, "name");
  const char *start = strings.at + offset;
  const char *end = memchr(start, 0, MIN(strings.size - offset, MAX_NAME_BYTES));
  require(elf, end, "name");
  return (span_t){start, (size_t)(end - start)};
}

static Elf64_Ehdr read_header(elf_t *elf) {
  Elf64_Ehdr header;
  require(elf, is_cubin(elf->bytes) && elf->bytes.size >= sizeof header, "header");
  memcpy(&header, elf->bytes.at, sizeof header);
  require(elf, header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_ident[EI_DATA] == ELFDATA2LSB, "class");
  require(elf, header.e_machine == EM_CUDA && (header.e_type == ET_EXEC || header.e_type == ET_REL), "type");
  require(elf, header.e_shentsize == sizeof(Elf64_Shdr) && span_holds(elf->bytes, header.e_shoff, sizeof(Elf64_Shdr)),
          "table of sections");
  elf->sections_offset = header.e_shoff;

  /* Numbers that are too large for the header are kept in the first section. */
  elf->section_count = 1;
  Elf64_Shdr first = section_at(elf, 0);
  elf->section_count = header.e_shnum ? header.e_shnum : first.sh_size;
  require(elf, elf->section_count <= (elf->bytes.size - header.e_shoff) / sizeof first, "count of sections");
  uint32_t names_index = header.e_shstrndx == SHN_XINDEX ? first.sh_link : header.e_shstrndx;
  elf->section_names = contents_of(elf, section_at(elf, names_index), SHT_STRTAB);
  return header;
}

static Elf64_Shdr find_symbol_table(const elf_t *elf) {
  for (uint64_t index = 0; index < elf->section_count; index++)
    if (section_at(elf, index).sh_type == SHT_SYMTAB) return section_at(elf, index);
  give_up(elf->trap, PTX_MALFORMED, "a cubin has no symbol table");
}

static bool is_users_variable(const elf_t *elf, const Elf64_Sym *symbol, span_t name) {
  unsigned type = ELF64_ST_TYPE(symbol->st_info);
  if (type != STT_OBJECT && type != SYMBOL_TYPE_VARIABLE) return false;
  /* No name in PTX starts with a dot, so those are the assembler's own. */
  if (!name.size || name.at[0] == '.' || is_compilers_constant(name, symbol->st_size)) return false;
  if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE) return true;
  span_t section = string_at(elf, elf->section_names, section_at(elf, symbol->st_shndx).sh_name);
  return span_starts_with(section, ".nv.global") || span_is(section, ".nv.constant3");
}

cubin_summary_t cubin_read(span_t bytes, trap_t *trap, ptx_visitor_t *visit, void *context) {
  elf_t elf = {.bytes = bytes, .trap = trap};
  cubin_summary_t summary = {.is_relocatable = read_header(&elf).e_type == ET_REL, .variable = span_of("")};
  Elf64_Shdr table = find_symbol_table(&elf);
  span_t symbols = contents_of(&elf, table, SHT_SYMTAB);
  span_t names = contents_of(&elf, section_at(&elf, table.sh_link), SHT_STRTAB);
  require(&elf, table.sh_entsize == sizeof(Elf64_Sym) && symbols.size % sizeof(Elf64_Sym) == 0, "symbol table");

  size_t name_bytes = 0;
  for (size_t offset = 0; offset < symbols.size; offset += sizeof(Elf64_Sym)) {
    Elf64_Sym symbol;
    memcpy(&symbol, symbols.at + offset, sizeof symbol);
    span_t name = string_at(&elf, names, symbol.st_name);
    /* Symbols may share a name's bytes, so the cubin's size alone would not bound this loop's time. */
    name_bytes += name.size;
    if (name_bytes > MAX_MODULE_BYTES) give_up(trap, PTX_TOO_LARGE, "a cubin's names are too long");
    bool is_function = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF;
    if (is_function && symbol.st_other & SYMBOL_IS_KERNEL) visit(context, name.at, name.size);
    else if (!summary.variable.size && is_users_variable(&elf, &symbol, name)) summary.variable = name;
  }
  return summary;
}
