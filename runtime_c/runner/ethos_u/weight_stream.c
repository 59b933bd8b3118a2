// Decodes weights. A stream is a series of slices, and a slice interleaves two Golomb-Rice codes: one of indices into a
// palette, and perhaps one of runs of zeros. Both come in chunks, with a chunk's remainders one round after its
// quotients.
#include "weights.h"

enum { NO_ZERO_RUNS = 6, PADDING = 7, UNCOMPRESSED = 7, CHUNK = 12, SHORT_CHUNK = 8, MOST_LEAD = 8 };

typedef struct {
  uint32_t *values;
  uint32_t length, remainder_bits;
  uint32_t started, finished;  // how many values have their quotient, and their remainder too
  uint32_t quotient;           // of the value that the last chunk left open
} rice_code;

static uint32_t take(weight_stream *stream, uint32_t count) {
  uint32_t value = 0;
  for (uint32_t i = 0; i < count; i++, stream->bit++) {
    stream->is_damaged |= stream->bit / 8 >= stream->bytes;
    if (stream->is_damaged) return 0;
    value |= npu_bits(stream->data[stream->bit / 8], stream->bit % 8, 1) << i;
  }
  return value;
}

// The last chunk may hold more quotients than there are values.
static void end_quotient(rice_code *code) {
  if (code->started < code->length) code->values[code->started] = code->quotient;
  code->started++;
  code->quotient = 0;
}

static void read_run_quotients(weight_stream *stream, rice_code *runs) {
  for (int i = 0; i < (runs->remainder_bits < 3 ? CHUNK : SHORT_CHUNK); i++) {
    if (take(stream, 1)) {
      runs->quotient++;
    } else {
      end_quotient(runs);
    }
  }
}

// Each set bit of `flags` has a second bit, so that a place in the chunk adds 0, 1 or 2. Only a 2 leaves a value open.
static void read_index_quotients(weight_stream *stream, rice_code *indices, uint32_t flags, bool is_truncated) {
  for (int i = 0; i < (indices->remainder_bits > 5 ? SHORT_CHUNK : CHUNK); i++) {
    uint32_t step = npu_bits(flags, i, 1) ? 1 + take(stream, 1) : 0;
    indices->quotient += step;
    if (step < 2 || is_truncated) end_quotient(indices);
  }
}

static void read_remainders(weight_stream *stream, rice_code *code, uint32_t end) {
  for (; code->finished < end && code->finished < code->length; code->finished++) {
    uint32_t *value = &code->values[code->finished];
    *value = *value << code->remainder_bits | take(stream, code->remainder_bits);
  }
}

static void read_chunks(weight_stream *stream, rice_code *indices, rice_code *runs, bool is_coded, bool is_truncated) {
  while ((indices->finished < indices->length || runs->finished < runs->length) && !stream->is_damaged) {
    uint32_t old_indices = indices->started, old_runs = runs->started;
    // Neither code may get far ahead of the other.
    bool has_indices = old_indices < indices->length && (!runs->length || old_indices < old_runs + MOST_LEAD);
    bool has_runs = old_runs < runs->length && old_runs <= old_indices;
    uint32_t flags = has_indices && is_coded ? take(stream, CHUNK) : 0;
    if (has_runs) read_run_quotients(stream, runs);
    if (has_indices) read_index_quotients(stream, indices, flags, is_truncated);
    read_remainders(stream, indices, old_indices);
    read_remainders(stream, runs, old_runs);
  }
}

static void read_palette(weight_stream *stream) {
  stream->direct_offset = take(stream, 5);
  stream->palette_size = take(stream, 5);
  stream->palette_size += stream->palette_size > 0;
  stream->palette_bits = take(stream, 3) + 2;
  for (uint32_t i = 0; i < stream->palette_size; i++) stream->palette[i] = (uint16_t)take(stream, stream->palette_bits);
}

static uint32_t uncompressed_bits(const weight_stream *stream) {
  uint32_t bits = 0;
  while (1u << bits < stream->palette_size) bits++;
  return stream->palette_size ? bits : stream->palette_bits;
}

static void read_slice(weight_stream *stream) {
  uint32_t run_bits;
  while ((run_bits = take(stream, 3)) == PADDING) stream->bit += (0 - stream->bit) % 8;
  uint32_t length = take(stream, 15) + 1, index_bits = take(stream, 3);
  bool is_truncated = take(stream, 1), has_palette = take(stream, 1), is_coded = index_bits != UNCOMPRESSED;
  if (has_palette) read_palette(stream);
  stream->is_damaged |= !stream->palette_bits || (run_bits > 3 && run_bits != NO_ZERO_RUNS) || index_bits == 6;

  memset(stream->zero_runs, 0, (length + 1) * sizeof *stream->zero_runs);
  rice_code indices = {stream->indices, length, is_coded ? index_bits : uncompressed_bits(stream), 0, 0, 0};
  // Only a slice with a new palette starts with a run.
  rice_code runs = {stream->zero_runs + !has_palette, length + has_palette, run_bits, 0, 0, 0};
  if (run_bits == NO_ZERO_RUNS) runs.length = 0;
  read_chunks(stream, &indices, &runs, is_coded, is_truncated);
  stream->length = length;
  stream->next = 0;
}

int16_t weight_stream_next(weight_stream *stream) {
  if (stream->next == stream->length && !stream->zero_runs[stream->next]) read_slice(stream);
  if (stream->is_damaged) return 0;
  if (stream->zero_runs[stream->next]) {
    stream->zero_runs[stream->next]--;
    return 0;
  }
  uint32_t index = stream->indices[stream->next++], size = stream->palette_size;
  uint32_t code = index < size ? stream->palette[index] : index - size + stream->direct_offset;
  int16_t magnitude = (int16_t)npu_bits(code, 1, 8);
  return code & 1 ? -magnitude : magnitude;
}
