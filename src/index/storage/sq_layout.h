/*
 * The layout of an SQ page. Its payload is an array of slots, whose size follows from the `dims` and `bits`
 * in the page header, and then at least NN_SQ_OVERREAD_BYTES unused bytes. These offsets are within a slot.
 *
 *   offset  size       content
 *        0  6          heap_tid    \  NnHeapLocator; heap_tid is invalid in a free slot
 *        6  6          toast_tid   /
 *       12  4          min_value   \
 *       16  4          scale        |
 *       20  4          sq_norm      |  NnSqCode
 *       24  4          error_norm   |
 *       28  code_size  code        /
 *
 * Entries never move, so an entry's SQ id is block * slots_per_page + slot.
 */
#ifndef NN_INDEX_STORAGE_SQ_LAYOUT_H
#define NN_INDEX_STORAGE_SQ_LAYOUT_H

#include "core/quant/sq_code.h"
#include "index/storage/heap_locator.h"
#include "index/storage/page.h"

StaticAssertDecl(sizeof(NnHeapLocator) == 12 && sizeof(NnSqCode) == 16, "the stored format has changed");

/* An upper bound on slots_per_page. The shortest code has 4 bytes. */
#define NN_MAX_SQ_SLOTS (NN_PAYLOAD_BYTES / (sizeof(NnHeapLocator) + sizeof(NnSqCode) + 4))

typedef struct NnSqLayout
{
	NnSqFormat format;
	uint32 slot_size; /* in bytes */
	uint32 slots_per_page;
} NnSqLayout;

/* The layout for vectors of `dims` dimensions at `bits` bits each. A `bits` of 0 selects the default. */
static inline NnSqLayout
nn_sq_layout_make(int dims, int bits)
{
	const NnSqFormat format = nn_sq_make_format(dims, bits);
	const uint32 slot_size = sizeof(NnHeapLocator) + nn_sq_code_size(format);

	return (NnSqLayout){format, slot_size, (NN_PAYLOAD_BYTES - NN_SQ_OVERREAD_BYTES) / slot_size};
}

/* Whether `bits` is a supported width, and at least one slot fits on a page. */
static inline bool
nn_sq_layout_is_valid(int dims, int bits)
{
	return (bits == 2 || bits == 4 || bits == 8) && nn_sq_layout_make(dims, bits).slots_per_page > 0;
}

/* Whether the header of an SQ page gives this format. An untrained index can have pages of several. */
static inline bool
nn_sq_page_has_format(Page page, NnSqFormat format)
{
	return nn_page_get_header(page)->dims == format.dims && nn_page_get_header(page)->bits == format.bits;
}

/* The SQ id of a slot. */
static inline uint32
nn_sq_slot_get_id(NnSqLayout layout, BlockNumber block, uint32 slot)
{
	return block * layout.slots_per_page + slot;
}

/* The slot's offset from the start of the page. */
static inline size_t
nn_sq_slot_get_offset(NnSqLayout layout, uint32 slot)
{
	Assert(slot < layout.slots_per_page);

	return NN_PAYLOAD_OFFSET + (size_t) slot * layout.slot_size;
}

/* The slot's locator, in place on the page. */
static inline NnHeapLocator *
nn_sq_slot_get_locator(NnSqLayout layout, Page page, uint32 slot)
{
	return (NnHeapLocator *) (page + nn_sq_slot_get_offset(layout, slot));
}

/* The slot's heap TID, in place on the page. */
static inline ItemPointer
nn_sq_slot_get_tid(NnSqLayout layout, Page page, uint32 slot)
{
	return &nn_sq_slot_get_locator(layout, page, slot)->heap_tid;
}

/* Whether the slot holds an entry. */
static inline bool
nn_sq_slot_is_used(NnSqLayout layout, Page page, uint32 slot)
{
	return ItemPointerIsValid(nn_sq_slot_get_tid(layout, page, slot));
}

/* The slot's SQ code, in place on the page. */
static inline NnSqCode *
nn_sq_slot_get_code(NnSqLayout layout, Page page, uint32 slot)
{
	return (NnSqCode *) (page + nn_sq_slot_get_offset(layout, slot) + sizeof(NnHeapLocator));
}

#endif
