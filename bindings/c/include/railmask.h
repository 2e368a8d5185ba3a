// Railmask: constrained decoding for language models. docs/c.md is the manual.
//
// - A function that can fail returns an error, which the caller frees, or NULL. Its result goes to the last parameter,
//   which is NULL or 0 after an error.
// - Other functions take a NULL handle too, and then do nothing and return 0, false or NULL.
// - Strings are UTF-8. A pointer must be NULL or valid. Each argument is copied, so handles can be freed in any order.
// - Threads may share a vocabulary and a constraint. A guide serves one thread at a time.

#ifndef RAILMASK_H
#define RAILMASK_H

// cbindgen writes this file: change the Rust source, and run the tests with RAILMASK_UPDATE=1.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// What went wrong. Later versions may add kinds.
typedef enum railmask_error_kind {
    // An argument is NULL, not UTF-8, or out of range.
    RAILMASK_ERROR_ARGUMENT = 1,
    // A vocabulary cannot be read, does not fit the model, or cannot write the constraint.
    RAILMASK_ERROR_VOCABULARY = 2,
    // The source is not a well-formed schema, regex, grammar or structural tag.
    RAILMASK_ERROR_MALFORMED = 3,
    // No text satisfies the constraint.
    RAILMASK_ERROR_UNSATISFIABLE = 4,
    // The constraint cannot be enforced token by token.
    RAILMASK_ERROR_UNENFORCEABLE = 5,
    // The constraint, or one step under it, is past a limit on size or work.
    RAILMASK_ERROR_TOO_LARGE = 6,
    // No valid output fits the budget.
    RAILMASK_ERROR_BUDGET = 7,
    // The constraint does not allow a token or a text.
    RAILMASK_ERROR_NOT_ALLOWED = 8,
    // The logits have NaN or infinity, or leave no allowed token. The model or its device is at fault.
    RAILMASK_ERROR_LOGITS = 9,
    // A bug in Railmask. A guide that gave this gives it from then on.
    RAILMASK_ERROR_INTERNAL = 10,
    // Not a failure: the constraint compiles, but is probably not what was meant.
    RAILMASK_WARNING = 11,
} railmask_error_kind;

// What a token is for.
typedef enum railmask_token_kind {
    // It writes its bytes.
    RAILMASK_TOKEN_ORDINARY = 0,
    // It is a control token, and its bytes are its name.
    RAILMASK_TOKEN_SPECIAL = 1,
    // It is a special token that ends generation.
    RAILMASK_TOKEN_END = 2,
    // It is never allowed.
    RAILMASK_TOKEN_UNUSED = 3,
} railmask_token_kind;

// A compiled schema, regex, grammar, choice or structural tag. It belongs to no vocabulary.
typedef struct railmask_constraint railmask_constraint;

// Follows one output, token by token. A call that it refuses leaves it as it was.
typedef struct railmask_guide railmask_guide;

// A model's tokens as bytes. Make it once for a model.
typedef struct railmask_vocabulary railmask_vocabulary;

// An error or a warning. Only the library makes one, and later versions may add fields at its end.
typedef struct railmask_error {
    enum railmask_error_kind kind;
    // What is wrong, with the place and the help, on one line.
    const char *message;
    // What to do about it, or NULL.
    const char *help;
    // The line in the constraint's source, from 1; or 0, if the cause has no place there.
    size_t line;
    // The column, from 1, in characters.
    size_t column;
    // The first byte of the place.
    size_t start;
    // The byte after its last.
    size_t end;
    // The place as a JSON pointer into a schema, or NULL.
    const char *pointer;
    // The URI of the document that holds the place, or NULL for the constraint's own source.
    const char *document;
    // The URI that a `$ref` names and that the options lack, or NULL.
    const char *missing_document;
} railmask_error;

// A document that a `$ref` may name. Nothing is ever fetched.
typedef struct railmask_document {
    const char *uri;
    const char *text;
} railmask_document;

// How a constraint is compiled. All zeros, like a NULL pointer to it, gives the defaults.
typedef struct railmask_options {
    // Admit every valid text: each style option that is NULL is at its widest, and not at its default.
    bool exact;
    // "bounded" (the default), "compact", "spaced", "any" or "regex:PATTERN".
    const char *whitespace;
    // "declared" (the default) or "any".
    const char *key_order;
    // "auto" (the default) or "allow".
    const char *extra_keys;
    // "plain" (the default) or "any".
    const char *spelling;
    const struct railmask_document *documents;
    size_t document_count;
} railmask_options;

// One token, for `railmask_vocabulary_new`.
typedef struct railmask_token {
    const char *bytes;
    size_t len;
    // A `railmask_token_kind`.
    uint32_t kind;
} railmask_token;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0".
const char *railmask_version(void);

// Frees a string that came through a `char **` parameter.
void railmask_string_free(char *string);

// Compiles a JSON Schema, written in JSON or YAML.
struct railmask_error *railmask_constraint_json_schema(const char *schema,
                                                       const struct railmask_options *options,
                                                       struct railmask_constraint **out);

// Compiles a regex that the whole output must match.
struct railmask_error *railmask_constraint_regex(const char *regex,
                                                 const struct railmask_options *options,
                                                 struct railmask_constraint **out);

// Compiles a grammar in GBNF or Lark.
struct railmask_error *railmask_constraint_grammar(const char *grammar,
                                                   const struct railmask_options *options,
                                                   struct railmask_constraint **out);

// Compiles a structural tag, written in JSON.
struct railmask_error *railmask_constraint_structural_tag(const char *tag,
                                                          const struct railmask_options *options,
                                                          struct railmask_constraint **out);

// Compiles a choice of one of these texts.
struct railmask_error *railmask_constraint_choice(const char *const *choices,
                                                  size_t count,
                                                  struct railmask_constraint **out);

// What to tell the model about its constraint, in the prompt; NULL if there is no description of at most `max_bytes`.
struct railmask_error *railmask_constraint_describe(const struct railmask_constraint *constraint,
                                                    size_t max_bytes,
                                                    char **out);

// One of the constraint's warnings, such as that of a misspelt keyword; NULL past the last. Free it as an error.
struct railmask_error *railmask_constraint_warning(const struct railmask_constraint *constraint,
                                                   size_t index,
                                                   struct railmask_error **out);

// Computes now the masks that outputs are likely to need. It changes no mask, and guides may step meanwhile, so call
// it from a spare thread while the model reads the prompt.
struct railmask_error *railmask_constraint_warm(const struct railmask_constraint *constraint,
                                                const struct railmask_vocabulary *vocabulary);

// Tests a whole text. If the constraint does not allow it, the error says why.
struct railmask_error *railmask_constraint_check(const struct railmask_constraint *constraint,
                                                 const char *text,
                                                 size_t len);

void railmask_constraint_free(struct railmask_constraint *constraint);

// A copy of an error, which the caller frees.
struct railmask_error *railmask_error_clone(const struct railmask_error *error);

// Frees an error and its strings.
void railmask_error_free(struct railmask_error *error);

// A guide at the start of an output, with no budget.
struct railmask_error *railmask_guide_new(const struct railmask_vocabulary *vocabulary,
                                          const struct railmask_constraint *constraint,
                                          struct railmask_guide **out);

// Forks the output. It costs a copy of a few flat buffers.
struct railmask_error *railmask_guide_clone(const struct railmask_guide *guide, struct railmask_guide **out);

// From now on, masks allow only tokens after which the output can be complete within `tokens` more tokens, the end
// token not counted. `SIZE_MAX` lifts the budget.
struct railmask_error *railmask_guide_set_budget(struct railmask_guide *guide, size_t tokens);

// Writes which tokens are allowed next: token `t` is bit `t % 32` of word `t / 32`. The buffer may have more words than
// `railmask_vocabulary_mask_words`; the rest are cleared.
struct railmask_error *railmask_guide_fill_mask(struct railmask_guide *guide, uint32_t *mask, size_t words);

// Checks the model's logits, and sets those of the tokens that are not allowed to minus infinity. It also notes what
// was kept from the model, for `railmask_guide_is_steered` and `railmask_guide_cuts`.
struct railmask_error *railmask_guide_mask_logits(struct railmask_guide *guide, float *logits, size_t count);

// Whether one token is in the mask.
bool railmask_guide_allows(struct railmask_guide *guide, uint32_t token);

// Takes a token. After an end token, only more end tokens are allowed.
struct railmask_error *railmask_guide_advance(struct railmask_guide *guide, uint32_t token);

// Takes all of these tokens or, if one is not allowed, none.
struct railmask_error *railmask_guide_advance_all(struct railmask_guide *guide, const uint32_t *tokens, size_t count);

// Takes back the last `count` tokens, end tokens too.
struct railmask_error *railmask_guide_rollback(struct railmask_guide *guide, size_t count);

// Goes back to the start of the output. The budget stays.
struct railmask_error *railmask_guide_reset(struct railmask_guide *guide);

// The tokens that have to come next, so that the model need not be asked. They last until this is called again. It
// does not advance.
const uint32_t *railmask_guide_forced_tokens(struct railmask_guide *guide, size_t *count);

// Whether the output so far satisfies the constraint, so that end tokens are allowed.
bool railmask_guide_is_complete(const struct railmask_guide *guide);

// Whether nothing but an end token can follow.
bool railmask_guide_must_end(struct railmask_guide *guide);

// Whether an end token has been taken.
bool railmask_guide_has_ended(const struct railmask_guide *guide);

// The tokens so far. They last until the next call that takes the guide without `const`.
const uint32_t *railmask_guide_tokens(const struct railmask_guide *guide, size_t *count);

// The bytes of the output so far, with no NUL after them. They may stop inside a character, and last until the next
// call that takes the guide without `const`.
const char *railmask_guide_text(const struct railmask_guide *guide, size_t *len);

// Whether the budget kept the model from a token that it preferred, at a step that `railmask_guide_mask_logits` saw.
// The output is valid all the same.
bool railmask_guide_is_steered(const struct railmask_guide *guide);

// The values that a bound kept from being what the model wanted, at the steps that `railmask_guide_mask_logits` saw.
// They come as JSON, such as `[{"pointer":"/poem","keyword":"maxLength"}]`.
struct railmask_error *railmask_guide_cuts(const struct railmask_guide *guide, char **out);

// Where the output stands, as a JSON object: its `path`, the `active` parts of the source, its `counters`, what is
// `expected` next, and whether it is `complete`.
struct railmask_error *railmask_guide_position(const struct railmask_guide *guide, char **out);

// Why the constraint does not allow a token next, as an error with the place in the source; NULL if it does. The
// budget is not asked.
struct railmask_error *railmask_guide_why_not(const struct railmask_guide *guide, uint32_t token);

void railmask_guide_free(struct railmask_guide *guide);

// Reads a `tokenizer.json`, or the start of a GGUF file. A `tokenizer.json` does not say which tokens end generation,
// so the usual names are recognised.
struct railmask_error *railmask_vocabulary_from_file(const char *path, struct railmask_vocabulary **out);

// As `railmask_vocabulary_from_file`, for a file's contents.
struct railmask_error *railmask_vocabulary_from_bytes(const char *bytes, size_t len, struct railmask_vocabulary **out);

// A vocabulary of these tokens, with ids from 0. Its forced tokens are cut by longest match.
struct railmask_error *railmask_vocabulary_new(const struct railmask_token *tokens,
                                               size_t count,
                                               struct railmask_vocabulary **out);

// Another vocabulary, in which exactly these tokens end generation. If they are special, the two share their tables.
struct railmask_error *railmask_vocabulary_with_end_tokens(const struct railmask_vocabulary *vocabulary,
                                                           const uint32_t *tokens,
                                                           size_t count,
                                                           struct railmask_vocabulary **out);

// Builds now the tables that the first guide would otherwise wait for.
struct railmask_error *railmask_vocabulary_prepare(const struct railmask_vocabulary *vocabulary);

// The number of tokens.
size_t railmask_vocabulary_size(const struct railmask_vocabulary *vocabulary);

// The number of words in a mask.
size_t railmask_vocabulary_mask_words(const struct railmask_vocabulary *vocabulary);

// The tokens that end generation. They last as long as the vocabulary.
const uint32_t *railmask_vocabulary_end_tokens(const struct railmask_vocabulary *vocabulary, size_t *count);

// A token's bytes, with no NUL after them; NULL past the last id. They last as long as the vocabulary.
const char *railmask_vocabulary_token_bytes(const struct railmask_vocabulary *vocabulary, uint32_t token, size_t *len);

void railmask_vocabulary_free(struct railmask_vocabulary *vocabulary);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* RAILMASK_H */
