// Railmask as a sampler of llama.cpp. Copy this file and llama_sampler.c into your program.

#ifndef RAILMASK_LLAMA_SAMPLER_H
#define RAILMASK_LLAMA_SAMPLER_H

#include <llama.h>
#include <railmask.h>

#ifdef __cplusplus
extern "C" {
#endif

// A sampler that owns `guide`, or NULL if there is no memory. Put it first in a chain, as top-k and the like may drop
// every allowed token, and let it accept only generated tokens, not the prompt's.
struct llama_sampler *railmask_sampler_new(const struct llama_vocab *vocab, railmask_guide *guide);

// llama.cpp gives a sampler no way to fail. After an error, such as NaN logits, this one offers only the end token, so
// ask here before you use an output. The error belongs to the sampler, and lasts until that is reset.
const railmask_error *railmask_sampler_error(const struct llama_sampler *sampler);

// The sampler's guide: for the text, the forced tokens, and what the budget or a bound cut.
railmask_guide *railmask_sampler_guide(const struct llama_sampler *sampler);

#ifdef __cplusplus
}
#endif

#endif
