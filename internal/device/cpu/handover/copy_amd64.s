//go:build !purego && !race

#include "textflag.h"

// These wait on other cores and not on arithmetic, so SSE2 is enough.

#define AHEAD 2048

// PREFETCHW (BX), which the assembler lacks.
#define OWN BYTE $0x0f; BYTE $0x0d; BYTE $0x0b

#define LINE(store) \
	MOVOU (SI), X0    \
	MOVOU 16(SI), X1  \
	MOVOU 32(SI), X2  \
	MOVOU 48(SI), X3  \
	store X0, (DI)    \
	store X1, 16(DI)  \
	store X2, 32(DI)  \
	store X3, 48(DI)  \
	ADDQ  $64, SI     \
	ADDQ  $64, DI

// Asking for lines ahead lets their invalidations overlap. None is asked for
// past the end, where a peer may be reading.
TEXT ·throughCaches(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	ADDQ DI, CX
	MOVQ DI, BX

next:
	LEAQ    AHEAD(DI), DX
	CMPQ    DX, CX
	CMOVQHI CX, DX

ahead:
	CMPQ BX, DX
	JCC  copy
	OWN
	ADDQ $64, BX
	JMP  ahead

copy:
	LINE(MOVO)
	CMPQ DI, CX
	JCS  next
	MFENCE
	RET

// Unlike ordinary stores, these are ordered only by a fence.
TEXT ·pastCaches(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	ADDQ DI, CX

next:
	LINE(MOVNTO)
	CMPQ DI, CX
	JCS  next
	MFENCE
	RET
