/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Stands in front of the C library's allocator. One file of a program includes it, and defines
 * on_allocation(). A sanitizer needs that place for itself.
 */
#pragma once

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

static void on_allocation(void);

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

void *malloc(size_t size)
{
	on_allocation();
	return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
	on_allocation();
	return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
	on_allocation();
	return __libc_realloc(ptr, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
	on_allocation();
	return __libc_memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
	*memptr = aligned_alloc(alignment, size);
	return *memptr ? 0 : ENOMEM;
}
