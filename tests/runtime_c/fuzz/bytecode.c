// Linked with bundle.c, this confines mutation to the first variant's bytecode and constants. Most changes keep
// instructions whole, so that they pass the verifier and reach the VM.
#include "../../../runtime_c/src/flatbuffer.h"
#include "../../../runtime_c/src/opcodes.h"
#include "../../../runtime_c/src/schema.h"
#include "../../support/expect.h"

enum { HEADER_BYTES = 64, LONGEST_INSTRUCTION = 16 };

static const uint32_t RETURN = AOTC_OPCODE_FLAG | AOTC_OP_RETURN;

size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t most_bytes);

static uint32_t below(size_t limit) { return (uint32_t)((size_t)rand() % limit); }

// Small numbers are the likeliest to name something.
static uint32_t random_operand(void) { return below(1 + below(8)); }

static size_t start_of_instruction(const uint32_t *words, size_t position) {
  while (position && !(words[position] & AOTC_OPCODE_FLAG)) position--;
  return position;
}

static size_t random_instruction(uint32_t *instruction, const uint32_t *words, size_t count) {
  uint32_t opcode = below(AOTC_OP_COUNT), *next = instruction;
  const char *kind = AOTC_SIGNATURES;
  for (uint32_t i = 0; i < opcode; i++) kind += strlen(kind) + 1;
  for (*next++ = AOTC_OPCODE_FLAG | opcode; *kind; kind++) {
    uint32_t operands = *kind == AOTC_OPERAND_SCALARS || *kind == AOTC_OPERAND_BUFFERS ? (*next++ = below(4)) : 1;
    while (operands--) {
      *next++ = *kind == AOTC_OPERAND_LABEL ? (uint32_t)start_of_instruction(words, below(count)) : random_operand();
    }
  }
  return (size_t)(next - instruction);
}

// The vector cannot grow, so seeds end in spare returns.
static void insert_instruction(uint32_t *words, size_t count, size_t at) {
  uint32_t instruction[LONGEST_INSTRUCTION];
  size_t length = random_instruction(instruction, words, count);
  if (length > count - at) return;
  memmove(words + at + length, words + at, (count - at - length) * sizeof *words);
  memcpy(words + at, instruction, length * sizeof *words);
}

static void remove_instruction(uint32_t *words, size_t count, size_t at) {
  do {
    memmove(words + at, words + at + 1, (count - at - 1) * sizeof *words);
    words[count - 1] = RETURN;
  } while (!(words[at] & AOTC_OPCODE_FLAG));
}

static void mutate_bytes(const aotc_vector *vector, size_t element_bytes) {
  if (vector->count)
    LLVMFuzzerMutate((void *)vector->data, vector->count * element_bytes, vector->count * element_bytes);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t most_bytes, unsigned seed) {
  (void)most_bytes;
  srand(seed);
  if (bytes < HEADER_BYTES) return bytes;
  aotc_flatbuffer metadata = {data + HEADER_BYTES, (uint32_t)(bytes - HEADER_BYTES), false};
  aotc_vector variants = aotc_field_vector(aotc_root(&metadata), AOTC_PROGRAM_VARIANTS, 4);
  EXPECT(variants.count);
  aotc_vector code = aotc_field_vector(aotc_table_at(&variants, 0), AOTC_VARIANT_WORDS, sizeof(uint32_t));
  aotc_vector constants = aotc_field_vector(aotc_table_at(&variants, 0), AOTC_VARIANT_CONSTANTS, sizeof(int64_t));
  uint32_t *words = (void *)code.data, position = below(code.count);
  switch (below(8)) {
    case 0:
      mutate_bytes(&code, sizeof(uint32_t));
      break;
    case 1:
      mutate_bytes(&constants, sizeof(int64_t));
      break;
    case 2:
      remove_instruction(words, code.count, start_of_instruction(words, position));
      break;
    case 3:
    case 4:
      words[position] = words[position] & AOTC_OPCODE_FLAG ? AOTC_OPCODE_FLAG | below(AOTC_OP_COUNT) : random_operand();
      break;
    default:
      insert_instruction(words, code.count, start_of_instruction(words, position));
  }
  return bytes;
}
