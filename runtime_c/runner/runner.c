#include "runner.h"

#include "../src/tensor.h"
#include "npy.h"
#include "profile.h"
#include "system.h"

typedef struct {
  char *const *arguments;
  size_t inputs, outputs;
  uint64_t threads, seed, repeat, profile;
  const char *trace;
  bool wants_help;
} command;

typedef struct {
  aotc_session *session;
  aotc_tensor *inputs, *outputs;  // These two and `files` are one allocation.
  void **files;
  size_t input_count, output_count;
  aotc_profiler profiler;
} job;

static bool parse_number(const char *text, uint64_t *value) {
  *value = 0;
  do {
    unsigned digit = (unsigned)(*text - '0');
    if (digit > 9 || *value > (UINT64_MAX - digit) / 10) return false;
    *value = *value * 10 + digit;
  } while (*++text);
  return true;
}

static uint64_t *number_option(command *line, const char *option) {
  if (aotc_same_string(option, "--threads")) return &line->threads;
  if (aotc_same_string(option, "--seed")) return &line->seed;
  if (aotc_same_string(option, "--profile")) return &line->profile;
  return aotc_same_string(option, "--repeat") ? &line->repeat : NULL;
}

static aotc_status parse_command(command *line, aotc_error *error) {
  for (char *const *at = line->arguments; *at; at += 2) {
    line->wants_help = aotc_same_string(*at, "--help") || aotc_same_string(*at, "-h");
    if (line->wants_help) break;
    bool is_input = aotc_same_string(*at, "--input"), is_output = aotc_same_string(*at, "--output");
    bool is_trace = aotc_same_string(*at, "--trace");
    uint64_t *number = number_option(line, *at);
    if (!is_input && !is_output && !is_trace && !number) {
      return aotc_fail(error, AOTC_INVALID_ARGUMENT, "there is no option '%s'; try --help", *at);
    }
    if (!at[1] || (number && !parse_number(at[1], number))) {
      return aotc_fail(error, AOTC_INVALID_ARGUMENT, "%s needs %s", *at, number ? "a whole number" : "a file");
    }
    if (is_trace) line->trace = at[1];
    line->inputs += is_input;
    line->outputs += is_output;
  }
  return AOTC_OK;
}

// The value of an option's occurrence, which must exist.
static const char *value_of(const command *line, const char *option, size_t occurrence) {
  char *const *at = line->arguments;
  while (!aotc_same_string(*at, option) || occurrence--) at += 2;
  return at[1];
}

static void print_tensor(const char *role, const aotc_tensor_info *info, const int64_t *shape) {
  aotc_error text = {{0}};
  aotc_append(&text, "%s %s: %s [", role, info->name, aotc_type_name(info->type));
  for (size_t axis = 0; axis < info->rank; axis++) {
    aotc_append(&text, shape[axis] < 0 ? "%s?" : "%s%lld", axis ? ", " : "", (long long)shape[axis]);
  }
  aotc_system_print(AOTC_STDOUT, text.message);
  aotc_system_print(AOTC_STDOUT, "]\n");
}

static void print_help(const aotc_bundle *bundle) {
  aotc_system_print(AOTC_STDOUT, "options: " AOTC_RUNNER_USAGE
                                 "\n--repeat times that many further runs, and --profile each dispatch in that many.\n"
                                 "--trace writes one further run for Perfetto. Give the files in this order:\n");
  aotc_tensor_info info;
  for (size_t i = 0; aotc_bundle_input(bundle, i, &info); i++) print_tensor("input", &info, info.shape);
  for (size_t i = 0; aotc_bundle_output(bundle, i, &info); i++) print_tensor("output", &info, info.shape);
}

static aotc_status prepare(job *work, const aotc_bundle *bundle, const command *line, aotc_error *error) {
  size_t inputs = aotc_bundle_input_count(bundle), outputs = aotc_bundle_output_count(bundle);
  if (line->inputs != inputs || (line->outputs && line->outputs != outputs)) {
    return aotc_fail(error, AOTC_INVALID_ARGUMENT,
                     "the model needs %zu --input files, and %zu --output files or none; --help lists them", inputs,
                     outputs);
  }
  aotc_allocator allocator = aotc_choose_allocator(aotc_system_allocator());
  size_t bytes = aotc_size_mul(inputs + outputs + 1, sizeof(aotc_tensor) + sizeof(void *));
  void *memory;
  AOTC_TRY(aotc_allocate(&allocator, bytes, &memory, error));
  aotc_tensor *tensors = memset(memory, 0, bytes);
  *work =
      (job){NULL, tensors, tensors + inputs, (void *)(tensors + inputs + outputs), inputs, outputs, {.bundle = bundle}};
  aotc_session_options options = {.threads = aotc_size(line->threads), .seed = line->seed, .allocator = &allocator};
  if (line->profile || line->trace) {
    options.observer = aotc_profiler_observe;
    options.observer_context = &work->profiler;
  }
  return aotc_session_create(bundle, &options, &work->session, error);
}

static aotc_status read_inputs(job *work, const aotc_bundle *bundle, const command *line, aotc_error *error) {
  aotc_tensor_info info;
  for (size_t i = 0; aotc_bundle_input(bundle, i, &info); i++) {
    const char *path = value_of(line, "--input", i);
    size_t bytes;
    aotc_error cause;
    AOTC_TRY(aotc_system_read(path, &work->files[i], &bytes, error));
    aotc_status status = aotc_npy_parse(work->files[i], bytes, info.type, &work->inputs[i], &cause);
    if (status) return aotc_fail(error, status, "cannot use %s as input '%s': %s", path, info.name, cause.message);
  }
  return AOTC_OK;
}

static aotc_status write_outputs(const job *work, const aotc_bundle *bundle, const command *line, aotc_error *error) {
  aotc_tensor_info info;
  for (size_t i = 0; i < line->outputs; i++) {
    const aotc_tensor *output = &work->outputs[i];
    aotc_npy_header header;
    aotc_npy_describe(output, &header);
    const char *path = value_of(line, "--output", i);
    AOTC_TRY(aotc_system_write(path, header.data, header.bytes, output->data, output->bytes, error));
  }
  for (size_t i = 0; aotc_bundle_output(bundle, i, &info); i++) print_tensor("output", &info, work->outputs[i].shape);
  return AOTC_OK;
}

static aotc_status run_once(job *work, aotc_error *error) {
  return aotc_session_run(work->session, work->inputs, work->input_count, work->outputs, work->output_count, error);
}

// A random operator can change a size from run to run, so an output of free shape is allocated anew.
static void release_free_outputs(job *work, const aotc_bundle *bundle) {
  aotc_tensor_info info;
  for (size_t i = 0; aotc_bundle_output(bundle, i, &info); i++) {
    if (info.max_bytes == (int64_t)work->outputs[i].capacity) continue;
    aotc_free(aotc_system_allocator(), work->outputs[i].data);
    work->outputs[i].data = NULL;
  }
}

static aotc_status time_runs(job *work, const aotc_bundle *bundle, uint64_t runs, aotc_error *error) {
  uint64_t fastest = UINT64_MAX, total = 0;
  for (uint64_t run = 0; run < runs; run++) {
    release_free_outputs(work, bundle);
    uint64_t start = aotc_system_nanoseconds();
    AOTC_TRY(run_once(work, error));
    uint64_t elapsed = aotc_system_nanoseconds() - start;
    total += elapsed;
    if (elapsed < fastest) fastest = elapsed;
  }
  aotc_error text = {{0}};
  aotc_append(&text, "%lld runs: mean %lld us, fastest %lld us\n", (long long)runs, (long long)(total / runs / 1000),
              (long long)(fastest / 1000));
  aotc_system_print(AOTC_STDOUT, text.message);
  return AOTC_OK;
}

static aotc_status run_again(void *context, aotc_error *error) {
  job *work = context;
  release_free_outputs(work, work->profiler.bundle);
  return run_once(work, error);
}

static aotc_status profile(job *work, const command *line, aotc_error *error) {
  work->profiler.run = run_again;
  work->profiler.context = work;
  if (line->profile) AOTC_TRY(aotc_profiler_print(&work->profiler, aotc_size(line->profile), error));
  return line->trace ? aotc_profiler_trace(&work->profiler, line->trace, error) : AOTC_OK;
}

static aotc_status perform(job *work, const aotc_bundle *bundle, const command *line, aotc_error *error) {
  AOTC_TRY(prepare(work, bundle, line, error));
  AOTC_TRY(read_inputs(work, bundle, line, error));
  aotc_error text = {{0}};
  aotc_append(&text, "target %s\n", aotc_bundle_target(bundle));
  aotc_system_print(AOTC_STDOUT, text.message);
  AOTC_TRY(run_once(work, error));
  AOTC_TRY(write_outputs(work, bundle, line, error));
  if (line->repeat) AOTC_TRY(time_runs(work, bundle, line->repeat, error));
  return profile(work, line, error);
}

static void release(job *work) {
  const aotc_allocator *allocator = aotc_system_allocator();
  aotc_session_destroy(work->session);
  aotc_profiler_release(&work->profiler);
  for (size_t i = 0; i < work->input_count; i++) aotc_free(allocator, work->files[i]);
  for (size_t i = 0; i < work->output_count; i++) aotc_free(allocator, work->outputs[i].data);
  aotc_free(allocator, work->inputs);
}

int aotc_runner_report(aotc_status status, const aotc_error *error) {
  if (status != AOTC_OK) {
    aotc_system_print(AOTC_STDERR, "error: ");
    aotc_system_print(AOTC_STDERR, error->message);
    aotc_system_print(AOTC_STDERR, "\n");
  }
  return (int)status;
}

int aotc_runner_main(const aotc_bundle *bundle, char *const *arguments) {
  aotc_error error;
  command line = {.arguments = arguments};
  job work = {0};
  aotc_status status = parse_command(&line, &error);
  if (status == AOTC_OK && line.wants_help) {
    print_help(bundle);
  } else if (status == AOTC_OK) {
    status = perform(&work, bundle, &line, &error);
  }
  release(&work);
  return aotc_runner_report(status, &error);
}
