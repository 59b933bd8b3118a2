// Runs commands in order. Real hardware overlaps transfers with kernels, so a stream that lacks a wait is refused.
#include "npu.h"

#define REGISTER_CODE(name, code) code,
static const uint16_t REGISTER_CODES[] = {REGISTERS(REGISTER_CODE)};

static bool conflict(const npu_footprint *left, const npu_footprint *right) {
  for (size_t i = 0; i < left->count; i++) {
    for (size_t j = 0; j < right->count; j++) {
      bool overlaps = left->ranges[i].begin < right->ranges[j].end && right->ranges[j].begin < left->ranges[i].end;
      if (overlaps && (left->ranges[i].is_written || right->ranges[j].is_written)) return true;
    }
  }
  return false;
}

static bool wait(npu_queue *queue, size_t most_running) {
  for (; queue->count > most_running; queue->count--) {
    memmove(queue->running, queue->running + 1, (queue->count - 1) * sizeof *queue->running);
  }
  return true;
}

// Notes that the current operation runs on one unit, while the other may still be busy.
static bool issue(npu_state *npu, npu_queue *own, const npu_queue *other) {
  for (size_t i = 0; i < other->count; i++) {
    REQUIRE(npu, !conflict(&npu->footprint, &other->running[i]),
            "a kernel and a transfer that race: a wait is missing");
  }
  wait(own, own->capacity - 1);
  own->running[own->count++] = npu->footprint;
  npu->footprint.count = 0;
  return true;
}

static bool issue_kernel(npu_state *npu) { return issue(npu, &npu->kernels, &npu->transfers); }

static bool transfer(npu_state *npu) {
  uint64_t bytes = (uint64_t)npu->parameters[DMA0_LEN] << 32 | npu->payloads[DMA0_LEN];
  uint8_t *source, *target;
  if (!npu_access(npu, DMA0_SRC_REGION, DMA0_SRC, bytes, false, &source)) return false;
  if (!npu_access(npu, DMA0_DST_REGION, DMA0_DST, bytes, true, &target)) return false;
  memmove(target, source, (size_t)bytes);
  return issue(npu, &npu->transfers, &npu->kernels);
}

static bool set_register(npu_state *npu, uint16_t code, uint16_t parameter, uint32_t payload) {
  size_t index = 0;
  while (index < REGISTER_COUNT && REGISTER_CODES[index] != code) index++;
  REQUIRE(npu, index < REGISTER_COUNT, "a command that it does not know");
  npu->parameters[index] = parameter;
  npu->payloads[index] = payload;
  return true;
}

static bool execute(npu_state *npu, uint16_t code, uint16_t parameter, uint32_t payload) {
  switch (code) {
    case OP_CONV:
    case OP_DEPTHWISE:
      return npu_convolve(npu, code == OP_DEPTHWISE) && issue_kernel(npu);
    case OP_POOL:
      return npu_pool(npu, parameter) && issue_kernel(npu);
    case OP_ELEMENTWISE:
      return npu_elementwise(npu, parameter) && issue_kernel(npu);
    case OP_DMA_START:
      return transfer(npu);
    case OP_DMA_WAIT:
      return wait(&npu->transfers, parameter);
    case OP_KERNEL_WAIT:
      return wait(&npu->kernels, parameter);
    default:
      return set_register(npu, code, parameter, payload);
  }
}

bool npu_run(npu_state *npu, const uint32_t *words, size_t count) {
  for (size_t next = 0;;) {
    npu->position = next;
    REQUIRE(npu, next < count, "a stream that does not stop");
    uint16_t code = (uint16_t)words[next], parameter = (uint16_t)(words[next] >> 16);
    if (code == OP_STOP) return true;
    next += code & HAS_PAYLOAD ? 2 : 1;
    REQUIRE(npu, next <= count, "a command that is cut short");
    if (!execute(npu, code, parameter, code & HAS_PAYLOAD ? words[next - 1] : 0)) return false;
  }
}
