/* SPDX-License-Identifier: BSD-3-Clause */

/* A stand-in for getaddrinfo(). */
#include "resolver.h"

#include <dlfcn.h>
#include <netdb.h>

#include "fixture.h"

struct resolver resolver;

static void wait_for_answer(void)
{
	resolver.waiting++;
	usleep((useconds_t)(resolver.delay_ns / GYRE_USEC));
	while (resolver.held)
		usleep(1000);
	resolver.waiting--;
}

/* glibc's freeaddrinfo() frees a list entry by entry, so two lists can be joined. */
int getaddrinfo(const char *restrict name, const char *restrict service,
		const struct addrinfo *restrict req, struct addrinfo **restrict pai)
{
	typeof(getaddrinfo) *real = dlsym(RTLD_NEXT, __func__);
	struct addrinfo numeric = *req;
	bool slow = strncmp(name, SLOW_PREFIX, strlen(SLOW_PREFIX)) == 0;
	unsigned listed = strcmp(name, NAME) == 0 ? resolver.hosts : 0;
	char host[64];

	if (req->ai_flags & AI_NUMERICHOST)
		return real(name, service, req, pai);
	numeric.ai_flags |= AI_NUMERICHOST;
	if (slow)
		wait_for_answer();
	if ((slow || strcmp(name, QUICK_NAME) == 0) &&
	    sscanf(test_address, "%*[a-z]://%63[^:]", host) == 1)
		return real(host, service, &numeric, pai);
	if (!listed)
		return real(name, service, &numeric, pai);
	for (unsigned n = 1; n < 8; n++) {
		snprintf(host, sizeof(host), "127.0.0.%u", n);
		if ((listed & 1U << n) && real(host, service, &numeric, pai) == 0)
			pai = &(*pai)->ai_next;
	}
	return 0;
}

void resolver_delay(uint64_t ns)
{
	static unsigned serial;

	resolver.slow_name = text(SLOW_PREFIX "%u.test", serial++);
	resolver.delay_ns = ns;
	defer(resolver_release, NULL);
}

void resolver_hold(void)
{
	resolver_delay(0);
	resolver.held = true;
}

void resolver_release(void *unused)
{
	resolver.held = false;
	AWAIT(resolver.waiting == 0);
}
