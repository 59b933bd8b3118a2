// The way from an accumulator to an element of the output.
#include "npu.h"

int64_t npu_rescale(int32_t value, npu_scale scale, npu_rounding rounding) {
  int64_t product = (int64_t)value * scale.multiplier;
  if (!scale.shift) return product;
  // To round at bit 31 first is to move each near tie away from zero.
  if (rounding == ROUND_TWICE && scale.shift > 31) product += value < 0 ? -(1 << 30) : 1 << 30;
  return ((product >> (scale.shift - 1)) + 1) >> 1;
}

bool npu_open_output(npu_state *npu, npu_output *output) {
  const uint16_t *parameters = npu->parameters;
  *output = (npu_output){
      .rounding = npu_bits(parameters[OFM_PRECISION], 14, 2),
      .has_global_scale = npu_bits(parameters[OFM_PRECISION], 8, 1),
      .global_scale = {npu->payloads[OFM_SCALE], npu_bits(parameters[OFM_SCALE], 0, 6)},
      .low = (int16_t)parameters[ACTIVATION_MIN],
      .high = (int16_t)parameters[ACTIVATION_MAX],
  };
  REQUIRE(npu, output->rounding == ROUND_TWICE || output->rounding == ROUND_HALF_UP, "rounding by truncation");
  REQUIRE(npu, !parameters[ACTIVATION], "an activation other than a clamp");
  REQUIRE(npu, INT8_MIN <= output->low && output->low <= output->high && output->high <= INT8_MAX,
          "a clamp beyond int8");
  REQUIRE(npu, !parameters[IFM_UPSCALE], "upscaling");
  REQUIRE(npu, !parameters[PARALLEL_MODE], "a second core");
  npu_shape shape = {parameters[OFM_HEIGHT_M1] + 1u, parameters[OFM_WIDTH_M1] + 1u, parameters[OFM_DEPTH_M1] + 1u};
  return npu_open_feature_map(npu, OFM, shape, &output->map);
}

void npu_store(const npu_output *output, uint32_t y, uint32_t x, uint32_t channel, int32_t value, npu_scale scale) {
  int64_t result = npu_rescale(value, scale, output->rounding) + output->map.zero_point;
  result = result < output->low ? output->low : result > output->high ? output->high : result;
  npu_pixel(&output->map, y, x)[npu_channel_offset(&output->map, channel)] = (int8_t)result;
}
