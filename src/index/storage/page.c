/* Formats and adds index pages, and reports corrupted ones. */
#include "postgres.h"

#include "access/xlog.h"
#include "storage/lmgr.h"

#include "index/storage/page.h"

StaticAssertDecl(sizeof(NnPageHeader) == 16 && MAXALIGN(SizeOfPageHeaderData) == 24,
                 "the stored format has changed");

#ifdef USE_ASSERT_CHECKING
#include "storage/buf_internals.h"

bool
nn_buffer_is_locked(Buffer buffer, bool must_be_exclusive)
{
	if (BufferIsLocal(buffer))
		return true;
#if PG_VERSION_NUM >= 190000
	return must_be_exclusive ? BufferIsLockedByMeInMode(buffer, BUFFER_LOCK_EXCLUSIVE)
	                         : BufferIsLockedByMe(buffer);
#else
	LWLock *lock = BufferDescriptorGetContentLock(GetBufferDescriptor(buffer - 1));

	return must_be_exclusive ? LWLockHeldByMeInMode(lock, LW_EXCLUSIVE) : LWLockHeldByMe(lock);
#endif
}

bool
nn_index_is_private(Relation index)
{
	return !index->rd_index->indisready || CheckRelationLockedByMe(index, AccessExclusiveLock, false);
}
#endif

void
nn_page_init(Page page, NnPageType type)
{
	PageInit(page, BLCKSZ, 0);
	((PageHeader) page)->pd_lower = ((PageHeader) page)->pd_upper;
	*nn_page_get_header(page) =
	    (NnPageHeader){.type = type, .next_block = InvalidBlockNumber, .insert_block = InvalidBlockNumber};
}

void
nn_page_report_corruption_detail(Relation index, BlockNumber block, const char *detail)
{
	const char *index_name = RelationGetRelationName(index);

	ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
	        block == InvalidBlockNumber
	            ? errmsg("index \"%s\" is corrupted", index_name)
	            : errmsg("index \"%s\" contains a corrupted page at block %u", index_name, block),
	        detail != NULL ? errdetail_internal("%s", detail) : 0, errhint("REINDEX the index."));
}

void
nn_page_report_corruption(Relation index, BlockNumber block)
{
	nn_page_report_corruption_detail(index, block, NULL);
}

Buffer
nn_page_extend(Relation index, ForkNumber fork)
{
	Assert(!RecoveryInProgress());

	const bool needs_lock = !RELATION_IS_LOCAL(index);

#if PG_VERSION_NUM >= 160000
	return ExtendBufferedRel(BMR_REL(index), fork, NULL,
	                         EB_LOCK_FIRST | (needs_lock ? 0 : EB_SKIP_EXTENSION_LOCK));
#else
	if (needs_lock)
		LockRelationForExtension(index, ExclusiveLock);

	Buffer buffer = ReadBufferExtended(index, fork, P_NEW, RBM_NORMAL, NULL);

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	if (needs_lock)
		UnlockRelationForExtension(index, ExclusiveLock);
	return buffer;
#endif
}

BlockNumber
nn_page_append_unlogged(Relation index, ForkNumber fork, const char *image)
{
	Assert(nn_index_is_private(index));

	Buffer buffer = nn_page_extend(index, fork);
	BlockNumber block = BufferGetBlockNumber(buffer);

	memcpy(BufferGetPage(buffer), image, BLCKSZ);
	MarkBufferDirty(buffer);
	UnlockReleaseBuffer(buffer);
	return block;
}
