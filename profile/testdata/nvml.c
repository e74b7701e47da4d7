// A stand-in for libnvidia-ml.so.1 with three GPUs, of which the last is lost.
// -DOLD leaves out what an old driver lacks, and gives the last GPU to another
// container. -DMISMATCH fails to start, and -DHANG never does.
#include <stdio.h>
#include <unistd.h>

enum { OK = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, INSUFFICIENT_SIZE = 7, LOST = 15, VERSION_MISMATCH = 18 };

static int gpus[2] = {0, 1};

int nvmlInit_v2(void) {
#if defined(HANG)
  for (;;) pause();
#elif defined(MISMATCH)
  return VERSION_MISMATCH;
#endif
  return OK;
}

int nvmlDeviceGetCount_v2(unsigned *n) { *n = 3; return OK; }

int nvmlDeviceGetHandleByIndex_v2(unsigned i, int **gpu) {
#ifdef OLD
  if (i > 1) return NO_PERMISSION;
#endif
  if (i > 1) return LOST;
  *gpu = &gpus[i];
  return OK;
}

int nvmlDeviceGetUUID(int *gpu, char *s, unsigned n) { snprintf(s, n, "GPU-%d", *gpu); return OK; }

int nvmlDeviceGetName(int *gpu, char *s, unsigned n) { snprintf(s, n, *gpu ? "NVIDIA GB10" : "NVIDIA H100"); return OK; }

int nvmlDeviceGetMemoryInfo(int *gpu, unsigned long long m[3]) {
  if (*gpu) return NOT_SUPPORTED;
  m[0] = 80ull << 30, m[1] = 60ull << 30, m[2] = 20ull << 30;
  return OK;
}

#ifndef OLD
int nvmlDeviceGetUtilizationRates(int *gpu, unsigned u[2]) { u[0] = 50, u[1] = 10; return OK; }

int nvmlDeviceGetTemperature(int *gpu, int sensor, unsigned *t) { *t = 66; return OK; }

struct process { unsigned pid; unsigned long long memory; unsigned instances[2]; };

int nvmlDeviceGetComputeRunningProcesses_v3(int *gpu, unsigned *n, struct process *p) {
  unsigned room = *n;
  *n = *gpu ? 0 : 2;
  if (room < *n) return INSUFFICIENT_SIZE;
  for (unsigned i = 0; i < *n; i++) p[i].pid = 4242 + i;
  return OK;
}
#endif
