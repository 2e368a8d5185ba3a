#include "llama_sampler.h"

#include <math.h>
#include <stdlib.h>

struct state {
    const struct llama_vocab *vocab;
    railmask_guide *guide;
    railmask_error *error;
    // The candidates' logits by id. llama.cpp may have sorted them, or dropped some.
    float logits[];
};

static const char *sampler_name(const struct llama_sampler *sampler) {
    (void)sampler;
    return "railmask";
}

static void sampler_accept(struct llama_sampler *sampler, llama_token token) {
    struct state *state = sampler->ctx;
    if (!state->error) state->error = railmask_guide_advance(state->guide, (uint32_t)token);
}

static void sampler_apply(struct llama_sampler *sampler, llama_token_data_array *candidates) {
    struct state *state = sampler->ctx;
    llama_token_data *data = candidates->data;
    const size_t count = (size_t)llama_vocab_n_tokens(state->vocab);
    if (candidates->size == 0) return;

    // A host that samples first, and masks only if it has to, asks about the one token that it drew.
    if (!state->error && candidates->size == 1 && isfinite(data[0].logit)) {
        if (!railmask_guide_allows(state->guide, (uint32_t)data[0].id)) data[0].logit = -INFINITY;
        return;
    }

    if (!state->error) {
        for (size_t id = 0; id < count; id++) state->logits[id] = -INFINITY;
        for (size_t at = 0; at < candidates->size; at++) {
            if ((size_t)data[at].id < count) state->logits[data[at].id] = data[at].logit;
        }
        state->error = railmask_guide_mask_logits(state->guide, state->logits, count);
    }
    if (state->error) {
        data[0] = (llama_token_data){.id = llama_vocab_eos(state->vocab)};
        candidates->size = 1;
    } else {
        for (size_t at = 0; at < candidates->size; at++) {
            data[at].logit = (size_t)data[at].id < count ? state->logits[data[at].id] : -INFINITY;
        }
    }
    candidates->sorted = false;
}

static void sampler_reset(struct llama_sampler *sampler) {
    struct state *state = sampler->ctx;
    railmask_error_free(state->error);
    state->error = railmask_guide_reset(state->guide);
}

static struct llama_sampler *sampler_clone(const struct llama_sampler *sampler) {
    const struct state *state = sampler->ctx;
    railmask_guide *guide;
    railmask_error *error = railmask_guide_clone(state->guide, &guide);
    struct llama_sampler *clone = railmask_sampler_new(state->vocab, guide);
    // A chain does not expect NULL, so a clone that has failed is a sampler with an error.
    if (clone) ((struct state *)clone->ctx)->error = railmask_error_clone(state->error ? state->error : error);
    railmask_error_free(error);
    return clone;
}

static void sampler_free(struct llama_sampler *sampler) {
    struct state *state = sampler->ctx;
    railmask_guide_free(state->guide);
    railmask_error_free(state->error);
    free(state);
}

static struct llama_sampler_i sampler_interface = {
    .name = sampler_name,
    .accept = sampler_accept,
    .apply = sampler_apply,
    .reset = sampler_reset,
    .clone = sampler_clone,
    .free = sampler_free,
};

struct llama_sampler *railmask_sampler_new(const struct llama_vocab *vocab, railmask_guide *guide) {
    struct state *state = malloc(sizeof *state + (size_t)llama_vocab_n_tokens(vocab) * sizeof(float));
    if (!state) {
        railmask_guide_free(guide);
        return NULL;
    }
    state->vocab = vocab;
    state->guide = guide;
    state->error = NULL;
    return llama_sampler_init(&sampler_interface, state);
}

const railmask_error *railmask_sampler_error(const struct llama_sampler *sampler) {
    return ((const struct state *)sampler->ctx)->error;
}

railmask_guide *railmask_sampler_guide(const struct llama_sampler *sampler) {
    return ((const struct state *)sampler->ctx)->guide;
}
