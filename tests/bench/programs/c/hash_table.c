#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define INITIAL_CAPACITY 16

/* A table from strings to counts, with open addressing. Its capacity is a power of two. */
typedef struct {
    char *key;
    unsigned long count;
} Entry;

typedef struct Table {
    Entry *entries;
    size_t capacity, length;
} Table;

static uint64_t hash(const char *text) {
    uint64_t value = 0xcbf29ce484222325ULL;
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++) {
        value = (value ^ *at) * 1099511628211ULL;
    }
    return value;
}

static Entry *find_slot(Entry *entries, size_t capacity, const char *key) {
    size_t index = hash(key) & (capacity - 1);
    while (entries[index].key && strcmp(entries[index].key, key) != 0) {
        index = (index + 1) & (capacity - 1);  // wrap around
    }
    return &entries[index];
}

static int grow(Table *table) {
    size_t capacity = table->capacity ? table->capacity << 1 : INITIAL_CAPACITY;
    Entry *entries = calloc(capacity, sizeof(Entry));
    if (entries == NULL) return -1;
    for (size_t i = 0; i < table->capacity; ++i) {
        if (table->entries[i].key) *find_slot(entries, capacity, table->entries[i].key) = table->entries[i];
    }
    free(table->entries);
    *table = (Table){.entries = entries, .capacity = capacity, .length = table->length};
    return 0;
}

// Returns the new count, or zero if memory ran out.
unsigned long table_add(Table *table, const char *key) {
    if (4 * table->length >= 3 * table->capacity && grow(table) < 0) return 0;
    Entry *entry = find_slot(table->entries, table->capacity, key);
    if (!entry->key) {
        if (!(entry->key = strdup(key))) return 0;
        table->length += 1;
    }
    return ++entry->count;
}
