package main

// In a build with cgo, threads come from the C library. It gives each a stack of
// 8 MiB and a malloc arena of 64 MiB, which are never used but count against
// ulimit -v and -d. Go starts threads before main, so only a constructor is early
// enough to shrink them.

/*
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

static int is_limited(int resource) {
	struct rlimit limit;
	return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

__attribute__((constructor)) static void shrink_threads(void) {
#ifdef __GLIBC__
	pthread_attr_t attr;
	if (!is_limited(RLIMIT_AS) && !is_limited(RLIMIT_DATA)) {
		return;
	}
	mallopt(M_ARENA_MAX, 1);
	if (pthread_attr_init(&attr) == 0) {
		pthread_attr_setstacksize(&attr, 1 << 20);
		pthread_setattr_default_np(&attr);
		pthread_attr_destroy(&attr);
	}
#endif
}
*/
import "C"
