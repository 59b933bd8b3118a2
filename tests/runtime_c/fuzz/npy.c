// Reads any bytes as an .npy file of each type. What is accepted must survive being written and read again.
#include "../../../runtime_c/runner/npy.h"

#include "../../../runtime_c/src/tensor.h"
#include "../../support/expect.h"

static void write_and_read(const aotc_tensor *tensor) {
  aotc_npy_header header;
  aotc_npy_describe(tensor, &header);
  EXPECT(header.bytes <= sizeof header.data);
  char *file = malloc(header.bytes + tensor->bytes);
  memcpy(file, header.data, header.bytes);
  memcpy(file + header.bytes, tensor->data, tensor->bytes);
  aotc_tensor again;
  EXPECT(aotc_npy_parse(file, header.bytes + tensor->bytes, tensor->type, &again, NULL) == AOTC_OK);
  EXPECT(again.rank == tensor->rank && !memcmp(again.shape, tensor->shape, again.rank * sizeof *again.shape));
  free(file);
}

// The first byte chooses the type that the model wants.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  if (!bytes || data[0] > AOTC_F4E2M1) return 0;
  aotc_tensor tensor;
  aotc_error error;
  if (aotc_npy_parse((void *)(data + 1), bytes - 1, (aotc_type)data[0], &tensor, &error) != AOTC_OK) return 0;
  EXPECT((const uint8_t *)tensor.data + tensor.bytes == data + bytes);
  write_and_read(&tensor);
  return 0;
}
