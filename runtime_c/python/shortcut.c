// `Session.run` for the common call, in which each input is already an array that the runtime can read, and each
// output has a fixed shape. In Python, these few steps take as long as a whole tiny model.
//
// This uses CPython's stable ABI through a table that Python fills, so it needs neither Python.h nor symbols at link
// time.
#include "binding.h"

typedef struct object object;

typedef struct {  // Py_buffer
  void *data;
  object *owner;
  ptrdiff_t bytes, item_bytes;
  int is_read_only, rank;
  char *format;
  ptrdiff_t *shape, *strides, *suboffsets;
  void *internal;
} buffer_view;

typedef struct {  // PyMethodDef
  const char *name;
  object *(*function)(object *self, object *argument);
  int flags;
  const char *doc;
} method;

enum { ONE_ARGUMENT = 8, WITH_SHAPE_IN_C_ORDER = 8 };  // METH_O and PyBUF_ND

// aotc/runtime/shortcut.py lists these in the same order.
typedef struct {
  object *none, *dict_type, *array_type, *dtype_name;
  object *(*PyCFunction_NewEx)(method *, object *self, object *module);
  object *(*PyDict_GetItem)(object *, object *key);
  object *(*PyDict_New)(void);
  int (*PyDict_SetItem)(object *, object *key, object *value);
  ptrdiff_t (*PyDict_Size)(object *);
  void (*PyErr_Clear)(void);
  void (*PyEval_RestoreThread)(void *);
  void *(*PyEval_SaveThread)(void);
  void *(*PyLong_AsVoidPtr)(object *);
  object *(*PyLong_FromLong)(long);
  object *(*PyObject_CallNoArgs)(object *);
  object *(*PyObject_GetAttr)(object *, object *name);
  int (*PyObject_GetBuffer)(object *, buffer_view *, int flags);
  void (*PyBuffer_Release)(buffer_view *);
  object *(*PyObject_Type)(object *);
  object *(*PyTuple_GetItem)(object *, ptrdiff_t);
  void (*Py_DecRef)(object *);
  void (*Py_IncRef)(object *);
} interpreter;

static interpreter py;

// Takes over the reference to `found`.
static bool is(object *found, const object *wanted) {
  py.Py_DecRef(found);
  return found == wanted;
}

static bool view_array(object *array, buffer_view *view) {
  if (py.PyObject_GetBuffer(array, view, WITH_SHAPE_IN_C_ORDER) == 0) return true;
  py.PyErr_Clear();
  return false;
}

static bool bind_input(object *array, const object *dtype, aotc_tensor *tensor, buffer_view *view) {
  if (!array || !is(py.PyObject_Type(array), py.array_type)) return false;
  if (!is(py.PyObject_GetAttr(array, py.dtype_name), dtype) || !view_array(array, view)) return false;
  if (view->rank > AOTC_MAX_RANK || (uintptr_t)view->data & (uintptr_t)(view->item_bytes - 1)) {
    py.PyBuffer_Release(view);
    return false;
  }
  tensor->data = view->data;
  tensor->bytes = (size_t)view->bytes;
  tensor->rank = (size_t)view->rank;
  for (int axis = 0; axis < view->rank; axis++) tensor->shape[axis] = view->shape[axis];
  return true;
}

// Adds a new array to `results`, which keeps it alive. On failure a Python exception is set.
static bool bind_output(object *name, object *allocate, aotc_tensor *tensor, object *results) {
  buffer_view view;
  object *array = py.PyObject_CallNoArgs(allocate);
  bool is_bound = array && py.PyDict_SetItem(results, name, array) == 0 && py.PyObject_GetBuffer(array, &view, 0) == 0;
  if (is_bound) {
    tensor->data = view.data;
    tensor->capacity = (size_t)view.bytes;
    py.PyBuffer_Release(&view);
  }
  py.Py_DecRef(array);
  return is_bound;
}

static object *run_bound(aotc_call *call, object *plan) {
  object *results = py.PyDict_New();
  ptrdiff_t place = 1 + 2 * (ptrdiff_t)call->input_count;
  for (size_t i = 0; results && i < call->output_count; i++, place += 2) {
    if (!bind_output(py.PyTuple_GetItem(plan, place), py.PyTuple_GetItem(plan, place + 1), &call->outputs[i],
                     results)) {
      py.Py_DecRef(results);
      return NULL;
    }
  }
  if (!results) return NULL;
  void *thread = py.PyEval_SaveThread();
  int status = aotc_run_call(call);
  py.PyEval_RestoreThread(thread);
  if (status == AOTC_OK) return results;
  py.Py_DecRef(results);
  return py.PyLong_FromLong(status);
}

// `plan` is a tuple: the address of an `aotc_call`, each input's name and dtype, and each output's name and allocator.
// Returns the outputs, or the status of a run that failed, or None if it did not run.
static object *run(object *plan, object *inputs) {
  aotc_call *call = py.PyLong_AsVoidPtr(py.PyTuple_GetItem(plan, 0));
  buffer_view views[AOTC_SHORTCUT_INPUTS];
  size_t bound = 0;
  bool fits = is(py.PyObject_Type(inputs), py.dict_type) && (size_t)py.PyDict_Size(inputs) == call->input_count;
  while (fits && bound < call->input_count) {
    object *array = py.PyDict_GetItem(inputs, py.PyTuple_GetItem(plan, 1 + 2 * (ptrdiff_t)bound));
    fits = bind_input(array, py.PyTuple_GetItem(plan, 2 + 2 * (ptrdiff_t)bound), &call->inputs[bound], &views[bound]);
    bound += fits;
  }
  if (!fits) py.Py_IncRef(py.none);
  object *result = fits ? run_bound(call, plan) : py.none;
  while (bound) py.PyBuffer_Release(&views[--bound]);
  return result;
}

// Call it with the interpreter's lock held. Returns a Python function of the inputs.
object *aotc_new_shortcut(const interpreter *table, object *plan) {
  static method definition = {"run", run, ONE_ARGUMENT, NULL};
  if (!py.none) py = *table;
  return py.PyCFunction_NewEx(&definition, plan, NULL);
}
