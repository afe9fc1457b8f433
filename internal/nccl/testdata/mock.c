// NCCL for one rank on the CPU: a receive gets what the same group sent. With a
// stream of 0 it takes the call and does nothing, as if the peer never came.
#include <string.h>

typedef struct { char internal[128]; } ncclUniqueId;
static int communicator;
static _Atomic int aborted, held;
static const void* sent;
static size_t sentBytes;

int ncclGetVersion(int* version) { *version = VERSION; return 0; }
const char* ncclGetErrorString(int result) { return "invalid argument"; }
const char* ncclGetLastError(void* comm) { return "the mock disagrees"; }
int ncclGroupStart(void) { sent = 0; return 0; }
int ncclGroupEnd(void) { return 0; }
int ncclCommGetAsyncError(void* comm, int* result) { *result = 0; return 0; }
int ncclCommAbort(void* comm) { aborted += comm == &communicator; return 0; }
int mockAborts(void) { return aborted; }
int mockHeld(void) { return held && !aborted; }

int ncclGetUniqueId(ncclUniqueId* id) {
  for (int i = 0; i < 128; i++) id->internal[i] = i;
  return 0;
}

int ncclCommInitRank(void** comm, int ranks, ncclUniqueId id, int rank) {
  for (int i = 0; i < 128; i++) if (id.internal[i] != i) return 4;
  *comm = &communicator;
  return ranks == 7 && rank == 0 ? 0 : 4;
}

int ncclSend(const void* from, size_t count, int type, int peer, void* comm, void* stream) {
  sent = from, sentBytes = count;
  return type == 1 && peer == 5 && comm == &communicator ? 0 : 4;
}

int ncclRecv(void* to, size_t count, int type, int peer, void* comm, void* stream) {
  if (!sent || count != sentBytes || type != 1 || peer != 5 || comm != &communicator) return 4;
  if (stream) memcpy(to, sent, count);
  else held = 1;
  return 0;
}
