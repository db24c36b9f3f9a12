/* Reads and modifies the entries of one list page. */
#include "postgres.h"

#include "index/storage/list_page.h"

void
nn_list_page_init(NnCodeFormat format, Page page)
{
	Assert(nn_list_page_get_capacity(format) >= NN_LANES);

	nn_page_init(page, NN_PAGE_LIST);
	for (int position = 0; position < nn_list_page_get_capacity(format); position++)
		nn_rabitq_clear_entry(format, nn_page_get_payload(page), position);
}

void
nn_list_page_read_entry(NnCodeFormat format, Page page, int position, NnListEntry *entry)
{
	Assert(position >= 0 && position < nn_list_page_get_capacity(format));

	entry->heap_tid = nn_list_page_get_tids(format, page)[position];
	nn_rabitq_unpack_entry(format, nn_page_get_payload(page), position, entry->code);
}

static void
write_entry(NnCodeFormat format, Page page, int position, const NnListEntry *entry)
{
	nn_list_page_get_tids(format, page)[position] = entry->heap_tid;
	nn_rabitq_pack_entry(format, nn_page_get_payload(page), position, entry->code);
}

void
nn_list_page_append_entry(NnCodeFormat format, Page page, const NnListEntry *entry)
{
	NnPageHeader *header = nn_page_get_header(page);

	Assert(header->type == NN_PAGE_LIST && header->entry_count < nn_list_page_get_capacity(format));
	Assert(ItemPointerIsValid(&entry->heap_tid));

	write_entry(format, page, header->entry_count++, entry);
}

void
nn_list_page_remove_entry(NnCodeFormat format, Page page, int position)
{
	Assert(position >= 0 && position < nn_page_get_header(page)->entry_count);

	const int last_position = --nn_page_get_header(page)->entry_count;
	NnListEntry last_entry;

	nn_list_page_read_entry(format, page, last_position, &last_entry);
	write_entry(format, page, position, &last_entry);
	nn_rabitq_clear_entry(format, nn_page_get_payload(page), last_position);
}
