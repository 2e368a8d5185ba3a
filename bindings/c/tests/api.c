// The header's functions, on a vocabulary of single bytes.

#include <math.h>

#include "check.h"

enum { END = 256, TOKENS = 257, WORDS = 9 };

static const char *const WORD = "{\"type\": \"object\", \"required\": [\"word\"],\n"
                                " \"properties\": {\"word\": {\"type\": \"string\", \"maxLength\": 5}}}";

static railmask_vocabulary *vocabulary;

static void make_vocabulary(void) {
    char bytes[END];
    railmask_token tokens[TOKENS] = {[END] = {"</s>", 4, RAILMASK_TOKEN_END}};
    for (int id = 0; id < END; id++) {
        bytes[id] = (char)id;
        tokens[id] = (railmask_token){&bytes[id], 1, RAILMASK_TOKEN_ORDINARY};
    }
    OK(railmask_vocabulary_new(tokens, TOKENS, &vocabulary));
}

// Frees the constraint, which the guide does not need.
static railmask_guide *guide_for(const char *schema) {
    railmask_constraint *constraint;
    railmask_guide *guide;
    OK(railmask_constraint_json_schema(schema, &(railmask_options){.whitespace = "compact"}, &constraint));
    OK(railmask_constraint_warm(constraint, vocabulary));
    OK(railmask_guide_new(vocabulary, constraint, &guide));
    railmask_constraint_free(constraint);
    return guide;
}

static void write_text(railmask_guide *guide, const char *text) {
    for (; *text; text++) OK(railmask_guide_advance(guide, (unsigned char)*text));
}

// Decodes greedily with a model that wants `z` for ever, and else prefers high ids.
static void decode(railmask_guide *guide) {
    while (!railmask_guide_has_ended(guide)) {
        float logits[TOKENS];
        for (int id = 0; id < TOKENS; id++) logits[id] = id == 'z' ? 999.0f : (float)id;
        OK(railmask_guide_mask_logits(guide, logits, TOKENS));
        uint32_t best = 0;
        for (uint32_t id = 0; id < TOKENS; id++) best = logits[id] > logits[best] ? id : best;
        OK(railmask_guide_advance(guide, best));
    }
}

// Frees the constraint.
static void check_language(railmask_constraint *constraint, const char *allowed, const char *refused) {
    OK(railmask_constraint_check(constraint, allowed, strlen(allowed)));
    FAILS(railmask_constraint_check(constraint, refused, strlen(refused)), RAILMASK_ERROR_NOT_ALLOWED, "");
    railmask_constraint_free(constraint);
}

static void each_kind_of_constraint_compiles(void) {
    railmask_constraint *constraint;
    OK(railmask_constraint_json_schema(WORD, NULL, &constraint));
    check_language(constraint, "{\"word\": \"a\"}", "{\"word\": \"a\", \"more\": 1}");
    OK(railmask_constraint_json_schema(WORD, &(railmask_options){.exact = true, .whitespace = "compact"}, &constraint));
    check_language(constraint, "{\"more\":1,\"word\":\"a\"}", "{\"word\": \"a\"}");
    OK(railmask_constraint_regex("[a-c]{2}", NULL, &constraint));
    check_language(constraint, "ab", "abc");
    OK(railmask_constraint_grammar("root ::= \"(\" root? \")\"", NULL, &constraint));
    check_language(constraint, "(())", "(()");
    OK(railmask_constraint_choice((const char *[]){"yes", "no"}, 2, &constraint));
    check_language(constraint, "no", "n");
    OK(railmask_constraint_structural_tag("{\"type\": \"structural_tag\", \"format\": {\"type\": \"tag\", \"begin\": "
                                          "\"<n>\", \"end\": \"</n>\", \"content\": {\"type\": \"json_schema\", "
                                          "\"json_schema\": {\"type\": \"integer\"}}}}",
                                          NULL, &constraint));
    check_language(constraint, "<n>12</n>", "<n>x</n>");
}

static void a_refusal_has_its_place_and_help(void) {
    const char *schema = "{\"type\": \"string\",\n \"pattern\": \"^(.)\\\\1$\"}";
    railmask_constraint *constraint = (railmask_constraint *)vocabulary;
    railmask_error *original = railmask_constraint_json_schema(schema, NULL, &constraint);
    railmask_error *error = railmask_error_clone(original);
    railmask_error_free(original);
    CHECK(error && !constraint);
    CHECK(error->line == 2 && error->column == 18 && strcmp(error->pointer, "/pattern") == 0 && !error->document);
    CHECK(error->end == error->start + 3 && memcmp(schema + error->start, "\\\\1", 3) == 0);
    CHECK(error->help && strstr(error->message, error->help));
    FAILS(error, RAILMASK_ERROR_UNENFORCEABLE, "line 2, column 18");
    FAILS(railmask_constraint_json_schema("{", NULL, &constraint), RAILMASK_ERROR_MALFORMED, "line 1");
    FAILS(railmask_constraint_json_schema("false", NULL, &constraint), RAILMASK_ERROR_UNSATISFIABLE, "");
}

static void a_reference_is_resolved_from_the_options(void) {
    const char *schema = "{\"$ref\": \"urn:example:digit\"}";
    railmask_constraint *constraint;
    railmask_error *error = railmask_constraint_json_schema(schema, NULL, &constraint);
    CHECK(error && error->missing_document && strcmp(error->missing_document, "urn:example:digit") == 0);
    railmask_error_free(error);
    const railmask_document digit = {"urn:example:digit", "{\"type\": \"integer\", \"minimum\": 0, \"maximum\": 9}"};
    OK(railmask_constraint_json_schema(schema, &(railmask_options){.documents = &digit, .document_count = 1}, &constraint));
    check_language(constraint, "7", "10");
}

static void a_constraint_has_warnings_and_a_description(void) {
    railmask_constraint *constraint;
    railmask_error *warning;
    char *description;
    OK(railmask_constraint_json_schema("{\"properties\": {\"name\": {\"maxLenght\": 3}}}", NULL, &constraint));
    OK(railmask_constraint_warning(constraint, 0, &warning));
    FAILS(warning, RAILMASK_WARNING, "maxLength");
    OK(railmask_constraint_warning(constraint, 1, &warning));
    CHECK(!warning);
    OK(railmask_constraint_describe(constraint, 4096, &description));
    CHECK(contains(description, "name"));
    OK(railmask_constraint_describe(constraint, 1, &description));
    CHECK(!description);
    railmask_constraint_free(constraint);
}

static void a_mask_fills_the_whole_buffer(void) {
    railmask_guide *guide = guide_for("{\"enum\": [4, 5]}");
    uint32_t mask[WORDS + 1], expected[WORDS + 1] = {['4' / 32] = 3u << '4' % 32};
    memset(mask, 0xff, sizeof mask);
    CHECK(railmask_vocabulary_mask_words(vocabulary) == WORDS && railmask_vocabulary_size(vocabulary) == TOKENS);
    OK(railmask_guide_fill_mask(guide, mask, WORDS + 1));
    CHECK(memcmp(mask, expected, sizeof mask) == 0);
    FAILS(railmask_guide_fill_mask(guide, mask, WORDS - 1), RAILMASK_ERROR_ARGUMENT, "needs 9");
    CHECK(railmask_guide_allows(guide, '4') && !railmask_guide_allows(guide, '6') && !railmask_guide_is_complete(guide));
    write_text(guide, "4");
    CHECK(railmask_guide_is_complete(guide) && railmask_guide_must_end(guide) && !railmask_guide_has_ended(guide));
    railmask_guide_free(guide);
}

static void a_guide_forks_and_goes_back(void) {
    railmask_guide *guide = guide_for(WORD), *fork;
    size_t count;
    const uint32_t *forced = railmask_guide_forced_tokens(guide, &count);
    OK(railmask_guide_advance_all(guide, forced, count));
    CHECK(has_text(guide, "{\"word\":\""));
    OK(railmask_guide_clone(guide, &fork));
    write_text(guide, "ab");
    FAILS(railmask_guide_advance_all(guide, (uint32_t[]){'c', END}, 2), RAILMASK_ERROR_NOT_ALLOWED, "token 256");
    OK(railmask_guide_rollback(guide, 1));
    CHECK(has_text(guide, "{\"word\":\"a") && has_text(fork, "{\"word\":\""));
    CHECK(railmask_guide_tokens(guide, &count)[9] == 'a' && count == 10);
    FAILS(railmask_guide_rollback(guide, 11), RAILMASK_ERROR_ARGUMENT, "only 10");
    OK(railmask_guide_reset(guide));
    CHECK(has_text(guide, ""));
    railmask_guide_free(guide);
    railmask_guide_free(fork);
}

static void a_guide_explains_itself(void) {
    railmask_guide *guide = guide_for(WORD);
    char *position;
    write_text(guide, "{\"word\":\"abcde");
    OK(railmask_guide_why_not(guide, '"'));
    railmask_error *reason = railmask_guide_why_not(guide, 'f');
    CHECK(reason && reason->line == 2 && strcmp(reason->pointer, "/properties/word/maxLength") == 0);
    FAILS(reason, RAILMASK_ERROR_NOT_ALLOWED, "5");
    OK(railmask_guide_position(guide, &position));
    CHECK(contains(position, "{\"name\":\"characters\",\"value\":5,\"min\":0,\"max\":5}"));
    railmask_guide_free(guide);
}

static void what_a_bound_or_the_budget_cut_is_told(void) {
    railmask_guide *guide = guide_for(WORD);
    char *cuts;
    decode(guide);
    OK(railmask_guide_cuts(guide, &cuts));
    CHECK(has_text(guide, "{\"word\":\"zzzzz\"}") && !railmask_guide_is_steered(guide));
    CHECK(contains(cuts, "[{\"pointer\":\"/word\",\"keyword\":\"maxLength\"}]"));

    OK(railmask_guide_reset(guide));
    FAILS(railmask_guide_set_budget(guide, 10), RAILMASK_ERROR_BUDGET, "needs 11");
    OK(railmask_guide_set_budget(guide, 13));
    decode(guide);
    OK(railmask_guide_cuts(guide, &cuts));
    CHECK(has_text(guide, "{\"word\":\"zz\"}") && railmask_guide_is_steered(guide) && contains(cuts, "[]"));

    OK(railmask_guide_rollback(guide, 3));
    CHECK(!railmask_guide_is_steered(guide) && !railmask_guide_allows(guide, 'z'));
    OK(railmask_guide_set_budget(guide, SIZE_MAX));
    CHECK(railmask_guide_allows(guide, 'z'));
    railmask_guide_free(guide);
}

static void bad_logits_are_the_models_fault(void) {
    railmask_guide *guide = guide_for(WORD);
    float logits[TOKENS + 7] = {['x'] = NAN};
    FAILS(railmask_guide_mask_logits(guide, logits, TOKENS), RAILMASK_ERROR_LOGITS, "model or its device");
    logits['x'] = INFINITY;
    FAILS(railmask_guide_mask_logits(guide, logits, TOKENS), RAILMASK_ERROR_LOGITS, "infinite");
    logits['x'] = 0;
    logits['{'] = -INFINITY;
    FAILS(railmask_guide_mask_logits(guide, logits, TOKENS), RAILMASK_ERROR_LOGITS, "no finite logit");
    FAILS(railmask_guide_mask_logits(guide, logits, 100), RAILMASK_ERROR_VOCABULARY, "100 logits");
    logits['{'] = 1;
    OK(railmask_guide_mask_logits(guide, logits, TOKENS + 7));
    for (int id = 0; id < TOKENS + 7; id++) CHECK(logits[id] == (id == '{' ? 1 : -INFINITY));
    railmask_guide_free(guide);
}

static void a_vocabulary_is_read_and_given_end_tokens(void) {
    const char *json = "{\"model\": {\"type\": \"BPE\", \"vocab\": {\"a\": 0, \"b\": 1}, \"merges\": []},"
                       " \"decoder\": {\"type\": \"ByteLevel\"},"
                       " \"added_tokens\": [{\"id\": 2, \"content\": \"<fin>\", \"special\": true}]}";
    railmask_vocabulary *read, *ended;
    railmask_constraint *constraint;
    railmask_guide *guide;
    size_t count;
    OK(railmask_vocabulary_from_bytes(json, strlen(json), &read));
    CHECK(*railmask_vocabulary_token_bytes(read, 1, &count) == 'b' && count == 1);
    CHECK(!railmask_vocabulary_token_bytes(read, 3, &count) && count == 0);

    OK(railmask_constraint_regex("a", NULL, &constraint));
    FAILS(railmask_guide_new(read, constraint, &guide), RAILMASK_ERROR_VOCABULARY, "end generation");

    FAILS(railmask_vocabulary_with_end_tokens(read, (uint32_t[]){3}, 1, &ended), RAILMASK_ERROR_VOCABULARY, "3");
    OK(railmask_vocabulary_with_end_tokens(read, (uint32_t[]){2}, 1, &ended));
    OK(railmask_vocabulary_prepare(ended));
    OK(railmask_guide_new(ended, constraint, &guide));
    CHECK(*railmask_vocabulary_end_tokens(ended, &count) == 2 && count == 1);
    railmask_guide_free(guide);
    railmask_constraint_free(constraint);
    railmask_vocabulary_free(read);
    railmask_vocabulary_free(ended);

    FAILS(railmask_vocabulary_from_bytes("GGUF", 4, &read), RAILMASK_ERROR_VOCABULARY, "GGUF");
    FAILS(railmask_vocabulary_from_file("no such file", &read), RAILMASK_ERROR_VOCABULARY, "no such file: ");
}

#define REFUSED(call, words) FAILS(call, RAILMASK_ERROR_ARGUMENT, words)

static void bad_arguments_are_refused_by_name(void) {
    railmask_guide *guide = guide_for(WORD), *no_guide;
    railmask_vocabulary *no_vocabulary;
    railmask_constraint *no_constraint;
    railmask_error *no_warning;
    char *no_string;
    uint32_t mask[WORDS + 1];

    REFUSED(railmask_vocabulary_from_file(NULL, &no_vocabulary), "`path` is NULL");
    REFUSED(railmask_vocabulary_from_bytes(NULL, 1, &no_vocabulary), "`bytes` is NULL");
    REFUSED(railmask_vocabulary_from_bytes("{}", (size_t)-1, &no_vocabulary), "negative");
    REFUSED(railmask_vocabulary_new(&(railmask_token){"a", 1, 9}, 1, &no_vocabulary), "`tokens[0].kind` is 9");
    REFUSED(railmask_vocabulary_new(&(railmask_token){NULL, 1, 0}, 1, &no_vocabulary), "`tokens[0].bytes` is NULL");
    REFUSED(railmask_vocabulary_with_end_tokens(NULL, NULL, 0, &no_vocabulary), "`vocabulary` is NULL");
    REFUSED(railmask_vocabulary_prepare(NULL), "`vocabulary` is NULL");

    REFUSED(railmask_constraint_json_schema(NULL, NULL, &no_constraint), "`schema` is NULL");
    REFUSED(railmask_constraint_json_schema("{}", NULL, NULL), "`out` is NULL");
    REFUSED(railmask_constraint_regex("ab\xff", NULL, &no_constraint), "`regex` is not UTF-8, from byte 2");
    REFUSED(railmask_constraint_regex("a", &(railmask_options){.key_order = "x"}, &no_constraint), "declared or any");
    REFUSED(railmask_constraint_regex("a", &(railmask_options){.document_count = 1}, &no_constraint), "`documents`");
    REFUSED(railmask_constraint_grammar(NULL, NULL, &no_constraint), "`grammar` is NULL");
    REFUSED(railmask_constraint_structural_tag(NULL, NULL, &no_constraint), "`tag` is NULL");
    REFUSED(railmask_constraint_choice((const char *[]){"a", NULL}, 2, &no_constraint), "`choices[1]` is NULL");
    REFUSED(railmask_constraint_describe(NULL, 99, &no_string), "`constraint` is NULL");
    REFUSED(railmask_constraint_warning(NULL, 0, &no_warning), "`constraint` is NULL");
    REFUSED(railmask_constraint_warm(NULL, vocabulary), "`constraint` is NULL");
    REFUSED(railmask_constraint_check(NULL, "", 0), "`constraint` is NULL");

    REFUSED(railmask_guide_new(vocabulary, NULL, &no_guide), "`constraint` is NULL");
    REFUSED(railmask_guide_fill_mask(guide, NULL, WORDS), "`mask` is NULL");
    REFUSED(railmask_guide_fill_mask(guide, (uint32_t *)((uintptr_t)mask + 1), WORDS), "not aligned");
    REFUSED(railmask_guide_mask_logits(guide, NULL, TOKENS), "`logits` is NULL");
    REFUSED(railmask_guide_advance_all(guide, NULL, 1), "`tokens` is NULL");
    FAILS(railmask_guide_advance(guide, (uint32_t)-1), RAILMASK_ERROR_NOT_ALLOWED, "outside the vocabulary");
    FAILS(railmask_guide_why_not(guide, (uint32_t)-1), RAILMASK_ERROR_NOT_ALLOWED, "");
    CHECK(!railmask_guide_allows(guide, (uint32_t)-1) && railmask_guide_allows(guide, '{'));
    railmask_guide_free(guide);

    railmask_error *without_guide[] = {
        railmask_guide_clone(NULL, &no_guide),    railmask_guide_set_budget(NULL, 1),
        railmask_guide_fill_mask(NULL, mask, 1),  railmask_guide_mask_logits(NULL, NULL, 0),
        railmask_guide_advance(NULL, 0),          railmask_guide_advance_all(NULL, NULL, 0),
        railmask_guide_rollback(NULL, 0),         railmask_guide_reset(NULL),
        railmask_guide_cuts(NULL, &no_string),    railmask_guide_position(NULL, &no_string),
        railmask_guide_why_not(NULL, 0),
    };
    for (size_t at = 0; at < sizeof without_guide / sizeof *without_guide; at++) REFUSED(without_guide[at], "`guide`");
    CHECK(!no_vocabulary && !no_constraint && !no_guide && !no_warning && !no_string);
}

static void functions_that_cannot_fail_take_null(void) {
    size_t len = 1;
    CHECK(!railmask_guide_text(NULL, &len) && len == 0);
    CHECK(!railmask_guide_tokens(NULL, NULL) && !railmask_guide_forced_tokens(NULL, NULL));
    CHECK(!railmask_guide_allows(NULL, 0) && !railmask_guide_is_complete(NULL) && !railmask_guide_must_end(NULL));
    CHECK(!railmask_guide_has_ended(NULL) && !railmask_guide_is_steered(NULL) && !railmask_error_clone(NULL));
    CHECK(!railmask_vocabulary_size(NULL) && !railmask_vocabulary_mask_words(NULL));
    CHECK(!railmask_vocabulary_end_tokens(NULL, NULL) && !railmask_vocabulary_token_bytes(NULL, 0, NULL));
    railmask_vocabulary_free(NULL);
    railmask_constraint_free(NULL);
    railmask_guide_free(NULL);
    railmask_error_free(NULL);
    railmask_string_free(NULL);
}

int main(void) {
    make_vocabulary();
    each_kind_of_constraint_compiles();
    a_refusal_has_its_place_and_help();
    a_reference_is_resolved_from_the_options();
    a_constraint_has_warnings_and_a_description();
    a_mask_fills_the_whole_buffer();
    a_guide_forks_and_goes_back();
    a_guide_explains_itself();
    what_a_bound_or_the_budget_cut_is_told();
    bad_logits_are_the_models_fault();
    a_vocabulary_is_read_and_given_end_tokens();
    bad_arguments_are_refused_by_name();
    functions_that_cannot_fail_take_null();
    railmask_vocabulary_free(vocabulary);
    printf("the C interface %s passed\n", railmask_version());
    return 0;
}
