// A libcuda.so.1 that poses as any cards. It copies memory, and runs no kernel.
//
// Where CUDA documents an error for a call, this returns it. Where a call breaks a
// documented rule, this says which and ends the process, so that no caller can
// overlook it. standin.go describes the settings.
#define _GNU_SOURCE
#include <glob.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
  SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, NO_BINARY_FOR_GPU = 209, PEER_ACCESS_UNSUPPORTED = 217,
  PEER_ACCESS_ALREADY_ENABLED = 704, TOO_MANY_PEERS = 711, NOT_SUPPORTED = 801,
};
enum { MAX_CARDS = 64, MAX_PEERS = 8, PORTABLE = 1, DEVICE_MAP = 2 };

#define RULE(holds, rule)                                               \
  if (!(holds)) {                                                       \
    fprintf(stderr, "stand-in driver: %s broke a rule: %s\n", __func__, rule); \
    _exit(70);                                                          \
  }

static int setting(const char* name) {
  const char* value = getenv(name);
  return value ? atoi(value) : 0;
}

// Every call that touches what threads share holds one lock until it returns.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void unlock(int* unused) { pthread_mutex_unlock(&lock); }
#define LOCKED __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)

// Cards. A card stands for its primary context too.

typedef struct {
  int serial, architecture;
  bool visible, peers[MAX_CARDS];
} Card;

static Card cards[MAX_CARDS];
static Card* visible[MAX_CARDS];
static int visibleCount;
static __thread Card* current;

#define IN_CONTEXT LOCKED; RULE(current, "a context must be current")

static int readList(const char* text, int* values) {
  int count = 0;
  for (char* end; text && *text && count < MAX_CARDS; text = end + (*end == ',')) {
    values[count] = strtol(text, &end, 10);
    if (end == text) break;
    count++;
  }
  return count;
}

int cuInit(unsigned flags) {
  int architectures[MAX_CARDS], chosen[MAX_CARDS];
  int installed = readList(getenv("STANDIN_CARDS"), architectures);
  for (int i = 0; i < installed; i++) cards[i] = (Card){i, architectures[i]}, chosen[i] = i;
  const char* mask = getenv("CUDA_VISIBLE_DEVICES");
  int count = mask ? readList(mask, chosen) : installed;
  for (visibleCount = 0; visibleCount < count && chosen[visibleCount] < installed; visibleCount++) {
    visible[visibleCount] = &cards[chosen[visibleCount]];
    visible[visibleCount]->visible = true;
  }
  return visibleCount ? SUCCESS : NO_DEVICE;
}

int cuDriverGetVersion(int* version) { *version = setting("STANDIN_DRIVER"); return SUCCESS; }
int cuGetErrorString(int error, const char** text) { *text = "the stand-in refuses"; return SUCCESS; }
int cuGetExportTable(const void** table, const void* id) { *table = NULL; return NOT_SUPPORTED; }  // NVRTC asks
int cuDeviceGetCount(int* count) { *count = visibleCount; return SUCCESS; }
int cuDeviceGetName(char* name, int size, int device) { snprintf(name, size, "Stand-in"); return SUCCESS; }
int cuDeviceTotalMem_v2(size_t* bytes, int device) { *bytes = 24ul << 30; return SUCCESS; }

int cuDeviceGet(int* device, int ordinal) {
  RULE(ordinal >= 0 && ordinal < visibleCount, "the ordinal must be of a visible device");
  *device = ordinal;
  return SUCCESS;
}

int cuDeviceGetUuid_v2(unsigned char* uuid, int device) {
  memset(uuid, 0, 16);
  uuid[15] = visible[device]->serial;
  return SUCCESS;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  enum { MULTIPROCESSORS = 16, MAJOR = 75, MINOR = 76 };
  int architecture = visible[device]->architecture;
  switch (attribute) {
    case MULTIPROCESSORS: *value = architecture == 86 ? 28 : 132; return SUCCESS;
    case MAJOR: *value = architecture / 10; return SUCCESS;
    case MINOR: *value = architecture % 10; return SUCCESS;
  }
  return INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(Card** context, int device) { *context = visible[device]; return SUCCESS; }
int cuCtxSetCurrent(Card* context) { current = context; return SUCCESS; }
int cuCtxSynchronize(void) { IN_CONTEXT; return SUCCESS; }

// Peers.

static bool canAccess(const Card* from, const Card* to) {
  int island = setting("STANDIN_ISLAND");
  return from != to && (island == 0 || from->serial / island == to->serial / island);
}

static int enablePeer(const Card* peer) {
  if (!canAccess(current, peer)) return PEER_ACCESS_UNSUPPORTED;
  if (current->peers[peer->serial]) return PEER_ACCESS_ALREADY_ENABLED;
  int enabled = 0;
  for (int i = 0; i < MAX_CARDS; i++) enabled += current->peers[i];
  if (enabled == MAX_PEERS && !setting("STANDIN_NVSWITCH")) return TOO_MANY_PEERS;
  current->peers[peer->serial] = true;
  return SUCCESS;
}

int cuDeviceCanAccessPeer(int* can, int from, int to) { *can = canAccess(visible[from], visible[to]); return SUCCESS; }

int cuCtxEnablePeerAccess(Card* peer, unsigned flags) {
  IN_CONTEXT;
  RULE(peer && peer != current && flags == 0, "the peer must be another context, and the flags 0");
  return enablePeer(peer);
}

// Memory.

typedef enum { DEVICE, IMPORTED, PINNED, REGISTERED } Kind;

typedef struct Region {
  Kind kind;
  char *start, *host;  // as kernels see it; as the host does, if it was registered
  size_t bytes;
  Card* owner;
  unsigned flags;    // of host memory
  char marker[512];  // of an import: a file, by which the exporter sees that it is open
  struct Region* next;
} Region;

static Region* regions;

static Region* addRegion(Region fields) {
  Region* r = malloc(sizeof *r);
  *r = fields;
  r->next = regions;
  return regions = r;
}

static void removeRegion(Region* r) {
  Region** link = &regions;
  while (*link != r) link = &(*link)->next;
  *link = r->next;
  munmap(r->start, r->bytes);
  free(r);
}

static Region* holding(const char* p) {
  Region* r = regions;
  while (r && (p < r->start || p >= r->start + r->bytes)) r = r->next;
  return r;
}

static Region* startingAt(const char* p, Kind kind) {
  Region* r = holding(p);
  return r && r->start == p && r->kind == kind ? r : NULL;
}

static Region* registeredAt(const char* host) {
  Region* r = regions;
  while (r && (r->kind != REGISTERED || r->host != host)) r = r->next;
  return r;
}

static bool onHost(const Region* r) { return r->kind == PINNED || r->kind == REGISTERED; }

// Whether the current context can address so many bytes.
static bool reachable(const char* p, size_t bytes) {
  Region* r = holding(p);
  if (!r || p + bytes > r->start + r->bytes) return false;
  if (onHost(r)) return r->flags & DEVICE_MAP && (r->flags & PORTABLE || r->owner == current);
  return r->owner == current || current->peers[r->owner->serial];
}

static char* reserve(size_t bytes) { return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0); }

static bool canPin(size_t bytes) { return !setting("STANDIN_PINNED_MIB") || bytes >> 20 < setting("STANDIN_PINNED_MIB"); }

int cuMemAlloc_v2(char** p, size_t bytes) {
  IN_CONTEXT;
  if (bytes == 0) return INVALID_VALUE;
  *p = addRegion((Region){DEVICE, reserve(bytes), .bytes = bytes, .owner = current})->start;
  return SUCCESS;
}

int cuMemGetInfo_v2(size_t* free, size_t* total) {
  IN_CONTEXT;
  *free = *total = 24ul << 30;
  return SUCCESS;
}

int cuMemFree_v2(char* p) {
  IN_CONTEXT;
  Region* r = startingAt(p, DEVICE);
  RULE(r, "the memory must come from cuMemAlloc");
  char pattern[512];
  glob_t importers;
  snprintf(pattern, sizeof pattern, "%s/%d-%p-*", getenv("STANDIN_STATE"), getpid(), p);
  RULE(glob(pattern, 0, NULL, &importers) == GLOB_NOMATCH, "importers must close exported memory before it is freed");
  removeRegion(r);
  return SUCCESS;
}

int cuMemHostAlloc(char** p, size_t bytes, unsigned flags) {
  IN_CONTEXT;
  if (!canPin(bytes)) return OUT_OF_MEMORY;
  *p = addRegion((Region){PINNED, reserve(bytes), .bytes = bytes, .owner = current, .flags = flags})->start;
  memset(*p, 0xa5, bytes < 4096 ? bytes : 4096);  // nothing promises zeros
  return SUCCESS;
}

int cuMemFreeHost(char* p) {
  IN_CONTEXT;
  RULE(startingAt(p, PINNED), "the memory must come from cuMemHostAlloc");
  removeRegion(holding(p));
  return SUCCESS;
}

// Kernels get a second mapping, since a card need not be able to use the host's address.
int cuMemHostRegister_v2(char* host, size_t bytes, unsigned flags) {
  IN_CONTEXT;
  RULE(!registeredAt(host), "memory is registered once");
  if (!canPin(bytes)) return OUT_OF_MEMORY;
  char* start = mremap(host, 0, bytes, MREMAP_MAYMOVE);
  if (start == MAP_FAILED) return INVALID_VALUE;
  addRegion((Region){REGISTERED, start, host, bytes, current, flags});
  return SUCCESS;
}

int cuMemHostGetDevicePointer_v2(char** p, char* host, unsigned flags) {
  IN_CONTEXT;
  Region* r = registeredAt(host);
  RULE(r && r->flags & DEVICE_MAP && flags == 0, "the memory must be registered with DEVICEMAP, and the flags 0");
  *p = r->start;
  return SUCCESS;
}

int cuMemHostUnregister(char* host) {
  IN_CONTEXT;
  Region* r = registeredAt(host);
  RULE(r && msync(host, r->bytes, MS_ASYNC) == 0, "the memory must be registered, and still mapped");
  removeRegion(r);
  return SUCCESS;
}

typedef union {
  struct { char* start; size_t bytes; int pid, serial; };
  char reserved[64];
} Handle;

int cuIpcGetMemHandle(Handle* handle, char* p) {
  IN_CONTEXT;
  Region* r = startingAt(p, DEVICE);
  RULE(r, "only what cuMemAlloc returned can be exported");
  *handle = (Handle){{p, r->bytes, getpid(), r->owner->serial}};
  return SUCCESS;
}

// The import does not share the exporter's bytes, which only a kernel would notice.
int cuIpcOpenMemHandle_v2(char** p, Handle handle, unsigned flags) {
  IN_CONTEXT;
  RULE(flags == 1 && handle.pid != 0 && handle.pid != getpid(), "the handle must be another process's, with LAZY_ENABLE_PEER_ACCESS");
  Card* owner = &cards[handle.serial];
  if (!owner->visible && setting("STANDIN_ISOLATED")) return INVALID_VALUE;
  int result = owner == current ? SUCCESS : enablePeer(owner);
  if (result != SUCCESS && result != PEER_ACCESS_ALREADY_ENABLED) return result;
  Region* r = addRegion((Region){IMPORTED, reserve(handle.bytes), .bytes = handle.bytes, .owner = owner});
  snprintf(r->marker, sizeof r->marker, "%s/%d-%p-%d", getenv("STANDIN_STATE"), handle.pid, handle.start, getpid());
  fclose(fopen(r->marker, "w"));
  *p = r->start;
  return SUCCESS;
}

int cuIpcCloseMemHandle(char* p) {
  IN_CONTEXT;
  Region* r = startingAt(p, IMPORTED);
  RULE(r, "the memory must come from cuIpcOpenMemHandle");
  unlink(r->marker);
  removeRegion(r);
  return SUCCESS;
}

// Streams and graphs.

typedef struct { Card* owner; bool capturing; } Stream;
typedef struct { Card* owner; } Graph;

#define ON(stream) IN_CONTEXT; RULE((stream)->owner == current, "a stream must belong to the current context")

int cuStreamCreate(Stream** stream, unsigned flags) {
  IN_CONTEXT;
  *stream = malloc(sizeof(Stream));
  **stream = (Stream){current};
  return SUCCESS;
}

int cuStreamDestroy_v2(Stream* stream) { ON(stream); free(stream); return SUCCESS; }

int cuStreamSynchronize(Stream* stream) {
  ON(stream);
  RULE(!stream->capturing, "a stream cannot be waited for while it is captured");
  return SUCCESS;
}

int cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes, Stream* stream) {
  ON(stream);
  RULE(reachable(to, bytes), "the context must be able to address the destination");
  memmove(to, from, bytes);
  return SUCCESS;
}

int cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t bytes, Stream* stream) {
  ON(stream);
  RULE(reachable(from, bytes), "the context must be able to address the source");
  memmove(to, from, bytes);
  return SUCCESS;
}

int cuMemsetD8Async(char* to, char value, size_t bytes, Stream* stream) {
  ON(stream);
  RULE(reachable(to, bytes), "the context must be able to address the destination");
  // Dropping whole pages zeroes a heap at no cost in memory.
  bool pages = value == 0 && holding(to)->kind == DEVICE && (uintptr_t)to % getpagesize() == 0;
  size_t dropped = pages ? bytes - bytes % getpagesize() : 0;
  madvise(to, dropped, MADV_DONTNEED);
  memset(to + dropped, value, bytes - dropped);
  return SUCCESS;
}

static Graph* newGraph(void) {
  Graph* graph = malloc(sizeof *graph);
  graph->owner = current;
  return graph;
}

int cuStreamBeginCapture_v2(Stream* stream, int mode) { ON(stream); stream->capturing = true; return SUCCESS; }
int cuStreamEndCapture(Stream* stream, Graph** graph) { ON(stream); stream->capturing = false; *graph = newGraph(); return SUCCESS; }
int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, uint64_t flags) { IN_CONTEXT; *executable = newGraph(); return SUCCESS; }
int cuGraphDestroy(Graph* graph) { free(graph); return SUCCESS; }
int cuGraphExecDestroy(Graph* graph) { free(graph); return SUCCESS; }

int cuGraphLaunch(Graph* graph, Stream* stream) {
  ON(stream);
  RULE(graph->owner == current, "a graph must belong to the current context");
  return SUCCESS;
}

int cuGraphUpload(Graph* graph, Stream* stream) { return cuGraphLaunch(graph, stream); }

// Kernels.

typedef struct { Card* owner; bool exchange; unsigned sharedBytes; } Function;

// The stand-in for NVRTC writes "sm_90" where the real one writes an ELF file.
int cuModuleLoadData(Card** module, const char* image) {
  IN_CONTEXT;
  int architecture;
  if (sscanf(image, "sm_%d", &architecture) == 1 && architecture != current->architecture) return NO_BINARY_FOR_GPU;
  *module = current;
  return SUCCESS;
}

int cuModuleGetFunction(Function** function, Card* module, const char* name) {
  IN_CONTEXT;
  *function = malloc(sizeof(Function));
  **function = (Function){module, strcmp(name, "exchange") == 0, 48 << 10};
  return SUCCESS;
}

int cuFuncSetAttribute(Function* function, int attribute, int bytes) {
  enum { MAX_DYNAMIC_SHARED_SIZE_BYTES = 8 };
  IN_CONTEXT;
  RULE(attribute == MAX_DYNAMIC_SHARED_SIZE_BYTES, "the stand-in knows one attribute of a function");
  RULE(bytes <= (current->architecture == 90 ? 227 : 99) << 10, "a block has no more shared memory than its card allows");
  function->sharedBytes = bytes;
  return SUCCESS;
}

typedef struct { uint64_t id; uint32_t value[16]; } Attribute;

typedef struct {
  unsigned grid[3], block[3], sharedBytes;
  Stream* stream;
  Attribute* attributes;
  unsigned attributeCount;
} Launch;

static int eagerOverlaps, capturedOverlaps, exchanges;

// What a collective would touch. The offsets are of the fields of kernels.Exchange.
static void checkExchange(const char* argument) {
  char* const* heaps = (char* const*)(argument + HEAPS_AT);
  int members = *(int*)(argument + MEMBERS_AT);
  bool oneCard = argument[ONE_CARD_AT];
  for (int i = 0; i < members; i++) {
    if (!heaps[i]) continue;  // on another host
    RULE(reachable(heaps[i], 1), "a kernel must be able to address every heap");
    Region* heap = holding(heaps[i]);
    RULE(!oneCard || heap->kind == DEVICE && heap->owner == current, "ordering across cards or the bus needs the system's scope");
  }
  char* own = heaps[*(int*)(argument + ME_AT)];
  RULE(*(uint64_t*)(own + *(int64_t*)(argument + EPOCH_AT)) == 0, "a heap must have been zeroed");
  Region* counter = holding(own + *(int64_t*)(argument + SPARE_AT));
  RULE(counter && counter->kind == DEVICE && counter->owner == current, "without native atomics, a read-modify-write must stay on the card");
  exchanges++;
}

int cuLaunchKernelEx(const Launch* launch, const Function* function, char** arguments, void** extra) {
  enum { PROGRAMMATIC_STREAM_SERIALIZATION = 6 };
  ON(launch->stream);
  RULE(function->owner == current, "a function must belong to the current context");
  RULE(launch->grid[0] > 0 && launch->block[0] > 0 && launch->block[0] <= 1024, "a launch has blocks, of up to 1,024 threads");
  RULE(launch->sharedBytes <= function->sharedBytes, "more than 48 KiB of shared memory must be opted in to");
  for (unsigned i = 0; i < launch->attributeCount; i++) {
    if (launch->attributes[i].id != PROGRAMMATIC_STREAM_SERIALIZATION) continue;
    RULE(current->architecture >= 90, "programmatic dependent launch needs compute capability 9.0");
    RULE(!launch->stream->capturing || setting("STANDIN_DRIVER") >= 12030, "programmatic dependent launch in a graph needs CUDA 12.3");
    ++*(launch->stream->capturing ? &capturedOverlaps : &eagerOverlaps);
  }
  if (function->exchange) checkExchange(arguments[0]);
  return SUCCESS;
}

// For the other stand-ins, and for tests.

Card* standInContext(void) { return current; }

void standInProduct(Card* handle, Stream* stream, const char* a, const char* b, const char* c) {
  ON(stream);
  RULE(handle == current, "a cuBLASLt handle must belong to the current context");
  RULE(reachable(a, 1) && reachable(b, 1) && reachable(c, 1), "the context must be able to address a product's matrices");
}

void standInCounts(int64_t* counts) {
  LOCKED;
  counts[0] = eagerOverlaps, counts[1] = capturedOverlaps, counts[2] = exchanges;
  for (Region* r = regions; r; r = r->next) counts[3 + onHost(r)] += r->bytes;
}
