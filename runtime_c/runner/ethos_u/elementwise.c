// Addition and subtraction, with the scaling of their operands.
#include "npu.h"

enum { MODE_ADD = 1, MODE_SUB = 2 };
enum { SCALE_BOTH = 0, SCALE_FIRST = 1, SCALE_SECOND = 2 };
enum { REPEAT_ROWS = 1, REPEAT_COLUMNS = 2, REPEAT_CHANNELS = 4, SWAP_OPERANDS = 0x40, IS_SCALAR = 0x80 };

// Either both operands have a 16-bit factor, or one has a full scale and the other this fixed factor.
static const npu_scale FIXED_SCALE = {1 << 19, 0};

static bool operand_scales(npu_state *npu, npu_scale scales[2]) {
  uint32_t precision = npu->parameters[IFM_PRECISION], mode = npu_bits(precision, 8, 2);
  if (mode == SCALE_BOTH) {
    scales[0] = (npu_scale){npu_bits(npu->payloads[OPA_SCALE], 0, 16), 0};
    scales[1] = (npu_scale){npu_bits(npu->payloads[OPB_SCALE], 0, 16), 0};
    return true;
  }
  REQUIRE(npu, mode == SCALE_FIRST || mode == SCALE_SECOND, "an unknown scaling of operands");
  REQUIRE(npu, npu_bits(precision, 14, 2) == ROUND_HALF_UP, "an operand that is rounded twice, or truncated");
  npu_scale full = {npu->payloads[OPA_SCALE], npu_bits(npu->parameters[OPA_SCALE], 0, 6)};
  REQUIRE(npu, npu_rescale(1, full, ROUND_HALF_UP) <= FIXED_SCALE.multiplier, "an operand's scale above the fixed one");
  scales[mode == SCALE_SECOND] = full;
  scales[mode != SCALE_SECOND] = FIXED_SCALE;
  return true;
}

static bool open_second(npu_state *npu, npu_shape shape, uint8_t *scalar, npu_feature_map *map) {
  uint32_t flags = npu->parameters[IFM2_BROADCAST];
  if (flags & IS_SCALAR) {
    REQUIRE(npu, npu_bits(npu->parameters[IFM2_PRECISION], 0, 6) == 1, "a scalar that is not int8");
    *scalar = (uint8_t)npu->parameters[IFM2_SCALAR];
    *map = (npu_feature_map){.shape = {1, 1, 1}, .tiles = {scalar}, .left_width = 1, .left_height = 1};
    map->zero_point = (int8_t)npu->parameters[IFM2_ZERO_POINT];
    return true;
  }
  if (flags & REPEAT_ROWS) shape.height = 1;
  if (flags & REPEAT_COLUMNS) shape.width = 1;
  if (flags & REPEAT_CHANNELS) shape.depth = 1;
  return npu_open_feature_map(npu, IFM2, shape, map);
}

// An axis of one element repeats.
static int32_t operand(const npu_feature_map *map, uint32_t y, uint32_t x, uint32_t channel, npu_scale scale) {
  const int8_t *pixel = npu_pixel(map, y % map->shape.height, x % map->shape.width);
  int32_t steps = pixel[npu_channel_offset(map, channel % map->shape.depth)] - map->zero_point;
  return (int32_t)npu_rescale(steps, scale, ROUND_HALF_UP);
}

bool npu_elementwise(npu_state *npu, uint32_t mode) {
  REQUIRE(npu, mode == MODE_ADD || mode == MODE_SUB, "an elementwise operation other than a sum or a difference");
  npu_output output;
  npu_feature_map maps[2];
  npu_scale scales[2];
  uint8_t scalar;
  bool is_swapped = npu->parameters[IFM2_BROADCAST] & SWAP_OPERANDS;
  if (!npu_open_output(npu, &output) || !operand_scales(npu, scales)) return false;
  REQUIRE(npu, output.has_global_scale, "an elementwise operation with a scale for each channel");
  npu_shape shape = output.map.shape;
  if (!npu_open_feature_map(npu, IFM, shape, &maps[is_swapped])) return false;
  if (!open_second(npu, shape, &scalar, &maps[!is_swapped])) return false;
  for (uint32_t y = 0; y < shape.height; y++) {
    for (uint32_t x = 0; x < shape.width; x++) {
      for (uint32_t channel = 0; channel < shape.depth; channel++) {
        int32_t first = operand(&maps[0], y, x, channel, scales[0]);
        int32_t second = operand(&maps[1], y, x, channel, scales[1]);
        npu_store(&output, y, x, channel, mode == MODE_ADD ? first + second : first - second, output.global_scale);
      }
    }
  }
  return true;
}
