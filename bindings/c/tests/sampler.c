// The example's sampler inside llama.cpp's own chain, on the vocabulary of the model that is named. The logits are
// scripted; scripts/test-c.sh runs the model itself through examples/generate.c.

#include <math.h>

#include "../examples/llama_sampler.h"
#include "check.h"

static const struct llama_vocab *vocab;
static llama_token_data *data;

static llama_token token_of(const char *text) {
    llama_token token;
    CHECK(llama_tokenize(vocab, text, (int)strlen(text), &token, 1, false, false) == 1);
    return token;
}

// One step of `chain`, in which every logit is 0 but that of `favourite`. The candidates are not in order of id.
static llama_token step(struct llama_sampler *chain, const char *favourite, float logit) {
    const llama_token count = llama_vocab_n_tokens(vocab);
    for (llama_token id = 0; id < count; id++) data[count - 1 - id] = (llama_token_data){.id = id};
    data[count - 1 - token_of(favourite)].logit = logit;
    llama_token_data_array candidates = {.data = data, .size = (size_t)count, .selected = -1};
    llama_sampler_apply(chain, &candidates);
    const llama_token token = candidates.data[candidates.selected].id;
    llama_sampler_accept(chain, token);
    return token;
}

static railmask_guide *guide_in(struct llama_sampler *chain) {
    return railmask_sampler_guide(llama_sampler_chain_get(chain, 0));
}

static railmask_error *error_in(struct llama_sampler *chain) {
    return railmask_error_clone(railmask_sampler_error(llama_sampler_chain_get(chain, 0)));
}

static void a_clone_goes_its_own_way(struct llama_sampler *chain) {
    step(chain, "red", 99);
    struct llama_sampler *clone = llama_sampler_clone(chain);
    step(chain, " fish", 99);
    step(clone, " bird", 99);
    CHECK(has_text(guide_in(chain), "red fish") && has_text(guide_in(clone), "red bird"));
    llama_sampler_free(clone);
}

static void the_output_ends_within_the_budget(struct llama_sampler *chain) {
    for (int count = 0; count < 4; count++) CHECK(!llama_vocab_is_eog(vocab, step(chain, " fish", 99)));
    CHECK(llama_vocab_is_eog(vocab, step(chain, " fish", 99)));
    OK(error_in(chain));
    CHECK(railmask_guide_is_complete(guide_in(chain)) && railmask_guide_is_steered(guide_in(chain)));
}

static void nan_ends_the_output_with_an_error(struct llama_sampler *chain) {
    CHECK(llama_vocab_is_eog(vocab, step(chain, "7", NAN)));
    struct llama_sampler *clone = llama_sampler_clone(chain);
    CHECK(llama_vocab_is_eog(vocab, step(clone, "red", 99)));
    FAILS(error_in(chain), RAILMASK_ERROR_LOGITS, "the model or its device is at fault");
    FAILS(error_in(clone), RAILMASK_ERROR_LOGITS, "NaN");
    llama_sampler_free(clone);
}

static void a_masked_token_is_an_error_when_it_is_accepted(struct llama_sampler *chain) {
    llama_sampler_accept(chain, token_of("7"));
    FAILS(error_in(chain), RAILMASK_ERROR_NOT_ALLOWED, "not allowed");
}

static void one_token_can_be_asked_about(struct llama_sampler *chain) {
    llama_token_data asked[] = {{.id = token_of("red"), .logit = 1}, {.id = token_of("7"), .logit = 1}};
    for (int at = 0; at < 2; at++) {
        llama_sampler_apply(llama_sampler_chain_get(chain, 0), &(llama_token_data_array){.data = &asked[at], .size = 1});
    }
    CHECK(asked[0].logit == 1 && asked[1].logit == -INFINITY);
    OK(error_in(chain));
}

static void log_nothing(enum ggml_log_level level, const char *text, void *unused) {
    (void)level, (void)text, (void)unused;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    llama_log_set(log_nothing, NULL);
    struct llama_model_params parameters = llama_model_default_params();
    parameters.vocab_only = true;
    struct llama_model *model = llama_model_load_from_file(argv[1], parameters);
    CHECK(model);
    vocab = llama_model_get_vocab(model);
    data = calloc((size_t)llama_vocab_n_tokens(vocab), sizeof *data);

    railmask_vocabulary *vocabulary;
    railmask_constraint *constraint;
    railmask_guide *guide;
    OK(railmask_vocabulary_from_file(argv[1], &vocabulary));
    CHECK(railmask_vocabulary_size(vocabulary) == (size_t)llama_vocab_n_tokens(vocab));
    OK(railmask_constraint_regex("[a-z ]+\\.", NULL, &constraint));
    OK(railmask_guide_new(vocabulary, constraint, &guide));
    OK(railmask_guide_set_budget(guide, 4));
    struct llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
    llama_sampler_chain_add(chain, railmask_sampler_new(vocab, guide));
    llama_sampler_chain_add(chain, llama_sampler_init_top_k(40));
    llama_sampler_chain_add(chain, llama_sampler_init_dist(1));
    CHECK(strcmp(llama_sampler_name(llama_sampler_chain_get(chain, 0)), "railmask") == 0);

    // Each test begins with a reset, which has to undo what the one before has left.
    void (*const tests[])(struct llama_sampler *) = {
        nan_ends_the_output_with_an_error,
        a_clone_goes_its_own_way,
        a_masked_token_is_an_error_when_it_is_accepted,
        the_output_ends_within_the_budget,
        one_token_can_be_asked_about,
    };
    for (size_t at = 0; at < sizeof tests / sizeof *tests; at++) {
        llama_sampler_reset(chain);
        tests[at](chain);
    }

    llama_sampler_free(chain);
    railmask_constraint_free(constraint);
    railmask_vocabulary_free(vocabulary);
    free(data);
    llama_model_free(model);
    puts("the sampler passed");
    return 0;
}
