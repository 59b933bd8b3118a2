// Addresses, checked against the regions that the driver gave, and the layout of feature maps.
#include "npu.h"

enum { WEIGHTS_REGION = 0, SIGNED_BYTES = 1, FORMAT_NHWC = 0, FORMAT_NHCWB16 = 1 };

bool npu_access(npu_state *npu, npu_register region, npu_register address, uint64_t bytes, bool is_written,
                uint8_t **memory) {
  size_t index = npu->parameters[region];
  uint64_t offset = (uint64_t)npu->parameters[address] << 32 | npu->payloads[address];
  REQUIRE(npu, index < npu->base_count, "a region that has no base address, or is internal");
  REQUIRE(npu, aotc_fits(offset, bytes, npu->base_bytes[index]), "an access outside its region");
  REQUIRE(npu, !is_written || index != WEIGHTS_REGION, "a write to the weights");
  uintptr_t begin = (uintptr_t)(npu->bases[index] + offset);
  npu_footprint *footprint = &npu->footprint;
  footprint->ranges[footprint->count].begin = begin;
  footprint->ranges[footprint->count].end = begin + (size_t)bytes;
  footprint->ranges[footprint->count++].is_written = is_written;
  *memory = (uint8_t *)begin;
  return true;
}

// The four bases, and the strides of X, Y and C, are consecutive registers.
static const struct {
  npu_register region, precision, zero_point, width0, height0, height1, bases, strides;
} OPERANDS[] = {
    [IFM] = {IFM_REGION, IFM_PRECISION, IFM_ZERO_POINT, IFM_WIDTH0_M1, IFM_HEIGHT0_M1, IFM_HEIGHT1_M1, IFM_BASE0,
             IFM_STRIDE_X},
    [IFM2] = {IFM2_REGION, IFM2_PRECISION, IFM2_ZERO_POINT, IFM2_WIDTH0_M1, IFM2_HEIGHT0_M1, IFM2_HEIGHT1_M1,
              IFM2_BASE0, IFM2_STRIDE_X},
    [OFM] = {OFM_REGION, OFM_PRECISION, OFM_ZERO_POINT, OFM_WIDTH0_M1, OFM_HEIGHT0_M1, OFM_HEIGHT1_M1, OFM_BASE0,
             OFM_STRIDE_X},
};

// How much of `size` lies before a split, or after it.
static uint32_t part(uint32_t size, uint32_t split, bool is_after) {
  uint32_t before = size < split ? size : split;
  return is_after ? size - before : before;
}

static uint64_t tile_bytes(const npu_feature_map *map, int tile) {
  bool is_right = tile & 1, is_lower = tile & 2;
  uint64_t width = part(map->shape.width, map->left_width, is_right);
  uint64_t height = part(map->shape.height, is_right ? map->right_height : map->left_height, is_lower);
  if (!width || !height) return 0;
  uint64_t channel = map->shape.depth - 1;
  return (height - 1) * map->row_stride + (width - 1) * map->column_stride + channel / BRICK_DEPTH * map->brick_stride +
         channel % BRICK_DEPTH + 1;
}

bool npu_open_feature_map(npu_state *npu, npu_operand operand, npu_shape shape, npu_feature_map *map) {
  const uint16_t *parameters = npu->parameters;
  uint32_t precision = parameters[OPERANDS[operand].precision], format = npu_bits(precision, 6, 2);
  npu_register strides = OPERANDS[operand].strides;
  REQUIRE(npu, npu_bits(precision, 0, 6) == SIGNED_BYTES, "a feature map that is not int8");
  REQUIRE(npu, format == FORMAT_NHWC || format == FORMAT_NHCWB16, "an unknown layout");
  REQUIRE(npu, !(parameters[strides] | parameters[strides + 1] | parameters[strides + 2]), "a negative stride");
  *map = (npu_feature_map){
      .shape = shape,
      .left_width = parameters[OPERANDS[operand].width0] + 1u,
      .left_height = parameters[OPERANDS[operand].height0] + 1u,
      .right_height = parameters[OPERANDS[operand].height1] + 1u,
      .column_stride = format == FORMAT_NHWC ? npu->payloads[strides] : BRICK_DEPTH,
      .row_stride = npu->payloads[strides + 1],
      .brick_stride = format == FORMAT_NHWC ? BRICK_DEPTH : npu->payloads[strides + 2],
      .zero_point = (int16_t)parameters[OPERANDS[operand].zero_point],
  };
  REQUIRE(npu, map->zero_point == (int8_t)map->zero_point, "a zero point that is not an int8");
  for (int tile = 0; tile < TILES; tile++) {
    uint64_t bytes = tile_bytes(map, tile);
    if (!bytes) continue;
    npu_register base = OPERANDS[operand].bases + tile;
    if (!npu_access(npu, OPERANDS[operand].region, base, bytes, operand == OFM, &map->tiles[tile])) return false;
    REQUIRE(npu, format == FORMAT_NHWC || (uintptr_t)map->tiles[tile] % BRICK_DEPTH == 0, "a misaligned brick");
  }
  return true;
}

int8_t *npu_pixel(const npu_feature_map *map, uint32_t y, uint32_t x) {
  bool is_right = x >= map->left_width;
  uint32_t upper_height = is_right ? map->right_height : map->left_height;
  bool is_lower = y >= upper_height;
  size_t row = is_lower ? y - upper_height : y, column = is_right ? x - map->left_width : x;
  return (int8_t *)map->tiles[2 * is_lower + is_right] + row * map->row_stride + column * map->column_stride;
}
