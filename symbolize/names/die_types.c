#include "symbolize/names/die_types.h"

#include "symbolize/source/debug_info.h"

/* One move through a typedef, a qualifier or a reference to a type unit. */
static bool peel_once(Dwarf_Die *type)
{
    Dwarf_Attribute signature;
    switch (dwarf_tag(type)) {
    case DW_TAG_typedef:
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
    case DW_TAG_atomic_type:
        return die_reference(type, DW_AT_type, type);
    default:
        return dwarf_formref_die(dwarf_attr(type, DW_AT_signature, &signature), type) != NULL;
    }
}

Dwarf_Die type_peel(Dwarf_Die type)
{
    for (int depth = 0; depth < DIE_MAX_DEPTH && peel_once(&type);)
        depth++;
    return type;
}

int type_tag(Dwarf_Die type)
{
    type = type_peel(type);
    return dwarf_tag(&type);
}

uint64_t type_size(Dwarf_Die type)
{
    uint64_t count = 1;
    for (int depth = 0; depth < DIE_MAX_DEPTH; depth++) {
        type = type_peel(type);
        Dwarf_Word size;
        if (dwarf_tag(&type) != DW_TAG_array_type)
            return dwarf_aggregate_size(&type, &size) == 0 ? count * size : 0;
        EACH_CHILD (range, &type)
            count *= die_number(&range, DW_AT_count, die_number(&range, DW_AT_upper_bound, -1) + 1);
        if (!die_reference(&type, DW_AT_type, &type))
            break;
    }
    return 0;
}

bool type_named(Dwarf_Die type, const char *prefix)
{
    type = type_peel(type);
    return g_str_has_prefix(die_name(&type), prefix);
}

static bool is_record(Dwarf_Die *type)
{
    const int tag = dwarf_tag(type);
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool type_is_opaque(Dwarf_Die type)
{
    type = type_peel(type);
    return is_record(&type) && dwarf_hasattr(&type, DW_AT_declaration);
}

bool type_is_polymorphic(Dwarf_Die type)
{
    type = type_peel(type);
    return dwarf_hasattr(&type, DW_AT_containing_type);
}

/* Before DWARF 5 nothing else is left of _Atomic. */
static bool has_standard_atomic_name(Dwarf_Die *type)
{
    if (!g_str_has_prefix(die_name(type), "atomic_"))
        return false;
    if (dwarf_tag(type) == DW_TAG_base_type)
        return true;
    const char *file = debug_info_file(type, DW_AT_decl_file);
    return file && g_str_has_suffix(file, "/stdatomic.h");
}

bool type_is_atomic(Dwarf_Die type)
{
    for (int depth = 0; depth < DIE_MAX_DEPTH; depth++) {
        if (dwarf_tag(&type) == DW_TAG_atomic_type || has_standard_atomic_name(&type))
            return true;
        if (!peel_once(&type) &&
            (dwarf_tag(&type) != DW_TAG_array_type || !die_reference(&type, DW_AT_type, &type)))
            break;
    }
    if (!type_named(type, "atomic") && !type_named(type, "Atomic"))
        return false;
    const char *name = die_qualified_name(&type);
    return g_str_has_prefix(name, "std::") || g_str_has_prefix(name, "core::sync::atomic::") ||
           g_str_equal(name, "atomic_flag");
}

/* Static members and virtual bases have no fixed place in the object. */
static bool read_member(Dwarf_Die *die, Member *member)
{
    const int tag = dwarf_tag(die);
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
        dwarf_hasattr(die, DW_AT_declaration) || dwarf_hasattr(die, DW_AT_virtuality) ||
        !die_reference(die, DW_AT_type, &member->type))
        return false;
    member->name = die_name(die);
    member->size = type_size(member->type);
    member->bit_field = dwarf_hasattr(die, DW_AT_bit_size);
    member->offset = dwarf_hasattr(die, DW_AT_data_member_location)
                         ? die_number(die, DW_AT_data_member_location, UINT64_MAX)
                         : 0;
    return member->offset != UINT64_MAX;
}

static void *list_members(Dwarf_Die *record)
{
    GArray *members = g_array_new(false, false, sizeof(Member));
    Member member;
    EACH_CHILD (child, record)
        if (read_member(&child, &member))
            g_array_append_val(members, member);
    return members;
}

const GArray *type_members(Dwarf_Die type)
{
    static GHashTable *cache;
    type = type_peel(type);
    return is_record(&type) ? die_cached(&cache, &type, list_members, (GDestroyNotify)g_array_unref)
                            : NULL;
}

bool type_find_member(Dwarf_Die type, const char *name, Member *found)
{
    enum { MAX_BASES = 1024 };
    g_autoptr(GArray) records = g_array_new(false, false, sizeof(Member));
    g_array_append_vals(records, &(Member){.type = type}, 1);
    for (guint i = 0; i < MIN(records->len, MAX_BASES); i++) {
        const Member record = g_array_index(records, Member, i);
        const GArray *members = type_members(record.type);
        for (guint j = 0; members && j < members->len; j++) {
            *found = g_array_index(members, Member, j);
            found->offset += record.offset;
            if (g_str_equal(found->name, name))
                return true;
            if (!*found->name)
                g_array_append_val(records, *found);
        }
    }
    return false;
}

bool type_array_shape(Dwarf_Die type, ArrayShape *shape)
{
    type = type_peel(type);
    if (dwarf_tag(&type) != DW_TAG_array_type || !die_reference(&type, DW_AT_type, &shape->element))
        return false;
    shape->dimensions = 0;
    EACH_CHILD (range, &type) {
        const uint64_t count =
            die_number(&range, DW_AT_count, die_number(&range, DW_AT_upper_bound, -1) + 1);
        if (shape->dimensions == MAX_DIMENSIONS || (shape->dimensions > 0 && count == 0))
            return false;
        shape->counts[shape->dimensions++] = count;
    }
    shape->element_size = type_size(shape->element);
    return shape->dimensions > 0 && shape->element_size > 0;
}

bool type_pointee(Dwarf_Die type, Dwarf_Die *pointee)
{
    type = type_peel(type);
    const int tag = dwarf_tag(&type);
    return (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
            tag == DW_TAG_rvalue_reference_type) &&
           die_reference(&type, DW_AT_type, pointee);
}

typedef struct {
    const char *name;
    ObjectKind kind;
} LockType;

static const LockType lock_types[] = {
    {"pthread_mutex_t", OBJECT_MUTEX},
    {"mtx_t", OBJECT_MUTEX},
    {"pthread_rwlock_t", OBJECT_RWLOCK},
    {"pthread_spinlock_t", OBJECT_SPINLOCK},
    {"pthread_once_t", OBJECT_ONCE},
    {"once_flag", OBJECT_ONCE},
    {"pthread_cond_t", OBJECT_CONDVAR},
    {"cnd_t", OBJECT_CONDVAR},
    {"pthread_barrier_t", OBJECT_BARRIER},
    {"sem_t", OBJECT_SEMAPHORE},
    {"GMutex", OBJECT_MUTEX},
    {"GRecMutex", OBJECT_MUTEX},
    {"GRWLock", OBJECT_RWLOCK},
    {"GCond", OBJECT_CONDVAR},
    {"omp_lock_t", OBJECT_MUTEX},
    {"omp_nest_lock_t", OBJECT_MUTEX},
};

/* A compiler may leave out the members of a class whose constructor is in a library. */
static const LockType opaque_lock_types[] = {
    {"mutex", OBJECT_MUTEX},
    {"recursive_mutex", OBJECT_MUTEX},
    {"timed_mutex", OBJECT_MUTEX},
    {"recursive_timed_mutex", OBJECT_MUTEX},
    {"condition_variable", OBJECT_CONDVAR},
};

static ObjectKind look_up_lock(const LockType *table, size_t count, const char *name)
{
    for (size_t i = 0; *name && i < count; i++)
        if (g_str_equal(table[i].name, name))
            return table[i].kind;
    return OBJECT_NONE;
}

ObjectKind type_lock_kind(Dwarf_Die type)
{
    for (int depth = 0; depth < DIE_MAX_DEPTH; depth++) {
        const ObjectKind kind = look_up_lock(lock_types, G_N_ELEMENTS(lock_types), die_name(&type));
        if (kind != OBJECT_NONE)
            return kind;
        if (!peel_once(&type))
            break;
    }
    if (!type_is_opaque(type))
        return OBJECT_NONE;
    return look_up_lock(opaque_lock_types, G_N_ELEMENTS(opaque_lock_types), die_name(&type));
}

bool name_is_reserved(const char *name)
{
    return name[0] == '_' && (name[1] == '_' || (g_ascii_isupper(name[1]) && name[2] == '_'));
}
