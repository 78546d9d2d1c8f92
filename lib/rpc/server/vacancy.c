/* SPDX-License-Identifier: BSD-3-Clause */

/* Having vacant sessions make way for new ones. */
#include "env/log.h"
#include "rpc/server/server.h"

static bool is_over_limit(const struct gyre_server *server)
{
	return server->shared.sessions.all > server->config.opts.max_sessions;
}

/* A shard gets no job once it has been unlisted, and the server outlasts its shards' jobs. */
static void choose_shard(struct job *job)
{
	struct gyre_server *server = container_of(job, struct gyre_server, shared.sessions.choose);
	struct shard *chosen = NULL;
	uint64_t oldest = NEVER;

	for (unsigned i = 0; i < server->control.shard_limit; i++) {
		struct shard *shard = server->control.shards[i];
		uint64_t since = shard ? shard->vacancies.oldest_since : NEVER;

		if (since < oldest) {
			oldest = since;
			chosen = shard;
		}
	}
	if (chosen)
		reactor_post(chosen->reactor, &chosen->vacancies.make_way);
}

static void ask_for_way(struct gyre_server *server)
{
	if (is_over_limit(server))
		control_post(server->config.gyre->control, &server->shared.sessions.choose);
}

/* One session at a time, since the next oldest may be another shard's. */
static void make_way(struct job *job)
{
	struct shard *shard = container_of(job, struct shard, vacancies.make_way);
	struct gyre_session *session = TAILQ_FIRST(&shard->vacancies.sessions);

	if (session && is_over_limit(shard->server)) {
		if (log_due(&shard->link_logged_at, shard->reactor->now))
			log_line(GYRE_LOG_NOTICE,
				 "%s: its session has no link and no call, and makes way for a new "
				 "one (max_sessions)",
				 session_label(session).text);
		session_end(session, -ECONNABORTED);
	}
	ask_for_way(shard->server);
}

void vacancy_init(struct vacancies *vacancies)
{
	TAILQ_INIT(&vacancies->sessions);
	vacancies->oldest_since = NEVER;
	vacancies->make_way.run = make_way;
}

void vacancy_init_counts(struct session_counts *counts)
{
	counts->choose.run = choose_shard;
}

bool vacancy_admit(struct gyre_server *server)
{
	struct session_counts *counts = &server->shared.sessions;
	uint32_t max = server->config.opts.max_sessions;

	/* Making way takes a moment, and longer if the shard that is to do so is stalled. */
	if (atomic_fetch_add(&counts->occupied, 1) >= max || counts->all >= 2 * max) {
		counts->occupied--;
		return false;
	}
	counts->all++;
	ask_for_way(server);
	return true;
}

void vacancy_update(struct gyre_session *session)
{
	struct vacancies *vacancies = &session->shard->vacancies;
	struct session_counts *counts = &session->shard->server->shared.sessions;
	bool vacant =
		session->state == SESSION_DOWN && !admission_share_has_requests(&session->share);

	if (vacant == session->vacancy.listed)
		return;
	session->vacancy.listed = vacant;
	if (vacant) {
		session->vacancy.since = session->reactor->now;
		TAILQ_INSERT_TAIL(&vacancies->sessions, session, vacancy.entry);
		counts->occupied--;
	} else {
		TAILQ_REMOVE(&vacancies->sessions, session, vacancy.entry);
		counts->occupied++;
	}

	const struct gyre_session *oldest = TAILQ_FIRST(&vacancies->sessions);

	vacancies->oldest_since = oldest ? oldest->vacancy.since : NEVER;
	ask_for_way(session->shard->server);
}

void vacancy_release(struct gyre_session *session)
{
	vacancy_update(session);
	session->shard->server->shared.sessions.occupied--;
	session->shard->server->shared.sessions.all--;
}
