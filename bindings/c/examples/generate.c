// Writes outputs that satisfy a JSON Schema, one on each line, with llama.cpp and the sampler beside this file.
//
//     generate MODEL.gguf "$(cat poem.schema.json)" "Write a poem about the sea." MAX_TOKENS [COUNT [THREADS]]

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "llama_sampler.h"

enum { MAX_PROMPT_BYTES = 16384, MAX_DESCRIPTION_BYTES = 4096, MAX_NUMBER = 100000 };

static _Noreturn void fail(const char *message) {
    fprintf(stderr, "error: %s\n", message);
    exit(1);
}

static void check(const railmask_error *error) {
    if (error) fail(error->message);
}

static int number(const char *text) {
    char *end;
    const long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > MAX_NUMBER) fail("MAX_TOKENS, COUNT and THREADS must be from 1 to 100000");
    return (int)value;
}

static void log_errors(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

// The tokens of a chat turn with the request and the constraint's description. Returns their number.
static int make_prompt(const struct llama_model *model, const char *request, const railmask_constraint *constraint,
                       llama_token tokens[MAX_PROMPT_BYTES]) {
    static char content[MAX_PROMPT_BYTES], prompt[MAX_PROMPT_BYTES];
    char *description;
    check(railmask_constraint_describe(constraint, MAX_DESCRIPTION_BYTES, &description));
    int len = snprintf(content, sizeof content, "%s\n\n%s", request, description ? description : "");
    railmask_string_free(description);
    if (len >= MAX_PROMPT_BYTES) fail("the prompt is too long");

    const struct llama_chat_message message = {"user", content};
    len = llama_chat_apply_template(llama_model_chat_template(model, NULL), &message, 1, true, prompt, sizeof prompt);
    if (len < 0) fail("llama.cpp does not know this model's chat template");
    if (len >= MAX_PROMPT_BYTES) fail("the prompt is too long");
    const int count = llama_tokenize(llama_model_get_vocab(model), prompt, len, tokens, MAX_PROMPT_BYTES, true, true);
    if (count <= 0) fail("the prompt cannot be tokenised");
    return count;
}

static void print_output(const railmask_guide *guide) {
    size_t len;
    const char *text = railmask_guide_text(guide, &len);
    fwrite(text, 1, len, stdout);
    putchar('\n');

    char *cuts;
    check(railmask_guide_cuts(guide, &cuts));
    if (strcmp(cuts, "[]") != 0) fprintf(stderr, "note: a bound cut %s\n", cuts);
    railmask_string_free(cuts);
    if (railmask_guide_is_steered(guide)) fputs("note: the token limit steered this output to its end\n", stderr);
}

int main(int argc, char **argv) {
    if (argc < 5 || argc > 7) fail("usage: generate MODEL.gguf SCHEMA PROMPT MAX_TOKENS [COUNT [THREADS]]");
    const int max_tokens = number(argv[4]), outputs = argc > 5 ? number(argv[5]) : 1;

    railmask_vocabulary *vocabulary;
    railmask_constraint *constraint;
    railmask_guide *guide;
    // Compact JSON has no line break.
    const railmask_options options = {.whitespace = "compact"};
    check(railmask_constraint_json_schema(argv[2], &options, &constraint));
    for (size_t index = 0;; index++) {
        railmask_error *warning;
        check(railmask_constraint_warning(constraint, index, &warning));
        if (!warning) break;
        fprintf(stderr, "warning: %s\n", warning->message);
        railmask_error_free(warning);
    }
    check(railmask_vocabulary_from_file(argv[1], &vocabulary));
    check(railmask_guide_new(vocabulary, constraint, &guide));
    check(railmask_guide_set_budget(guide, (size_t)max_tokens));

    llama_log_set(log_errors, NULL);
    llama_backend_init();
    struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    if (!model) fail("llama.cpp cannot load the model");
    const struct llama_vocab *vocab = llama_model_get_vocab(model);
    static llama_token prompt[MAX_PROMPT_BYTES];
    const int prompt_len = make_prompt(model, argv[3], constraint, prompt);

    struct llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = parameters.n_batch = (uint32_t)(prompt_len + max_tokens);
    if (argc > 6) parameters.n_threads = parameters.n_threads_batch = number(argv[6]);
    struct llama_context *context = llama_init_from_model(model, parameters);
    if (!context) fail("llama.cpp cannot make a context");

    struct llama_sampler *railmask = railmask_sampler_new(vocab, guide);
    if (!railmask) fail("out of memory");
    struct llama_sampler *chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
    llama_sampler_chain_add(chain, railmask);
    llama_sampler_chain_add(chain, llama_sampler_init_top_k(40));
    llama_sampler_chain_add(chain, llama_sampler_init_temp(0.8f));
    llama_sampler_chain_add(chain, llama_sampler_init_dist(LLAMA_DEFAULT_SEED));

    for (int output = 0; output < outputs; output++) {
        llama_sampler_reset(chain);
        llama_memory_clear(llama_get_memory(context), false);
        llama_batch batch = llama_batch_get_one(prompt, prompt_len);
        llama_token token;
        // The budget does not count the end token. Asking the model for that too shows whether it had more to write.
        for (int step = 0; !railmask_guide_has_ended(guide); step++) {
            if (step > max_tokens) fail("the output has not ended within its budget");
            if (llama_decode(context, batch) != 0) fail("llama.cpp cannot decode");
            token = llama_sampler_sample(chain, context, -1);
            check(railmask_sampler_error(railmask));
            batch = llama_batch_get_one(&token, 1);
        }
        print_output(guide);
    }

    llama_sampler_free(chain);
    llama_free(context);
    llama_model_free(model);
    llama_backend_free();
    railmask_constraint_free(constraint);
    railmask_vocabulary_free(vocabulary);
    return 0;
}
