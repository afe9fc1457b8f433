//go:build linux && !static

package kernels

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/weft/weft/internal/device"
)

var constants = map[string]int{
	"GROUP_UNIT": device.GroupUnit,

	"PROBABILITIES": int(device.Probabilities), "LOG_SUM_EXP": int(device.LogSumExp), "LINE_THREADS": LineThreads,
	"COUNTING": int(device.Counting), "UNIFORM": int(device.Uniform), "SQUARES_RUN": device.SquaresRun,

	"ABSENT": int(device.Absent), "OWN": int(device.Own), "HEAP": int(device.Heap), "SLOT": int(device.Slot),
	"LAST_SLOT": int(device.LastSlot), "BLOCK_VALUES": device.BlockValues,
	"SUM": int(device.Sum), "MAX": int(device.Max), "MIN": int(device.Min), "MEAN": int(device.Mean),
	"NO_NORM": int(device.NoNorm), "RMS_NORM": int(device.RMSNorm),
	"SRC_SCALES": SrcScales, "RESIDUAL": Residual, "NEW_RESIDUAL": NewResidual, "WEIGHT": Weight, "BIAS": Bias,
	"STATISTICS": Statistics, "GIVEN_SCALES": GivenScales, "ROW_OPERANDS": RowOperands,
	"LOCAL_THREADS": LocalThreads, "MAX_TEAM": MaxTeam, "ROW_PACKS": RowPacks, "INLINE_OPERANDS": InlineOperands,
	"QUANTIZE_PACKS": QuantizePacks,

	"SIGNAL": int(device.Signal), "TRANSFER": int(device.Transfer), "BARRIER": int(device.Barrier),
	"FIRST_ROUND": int(device.FirstRound), "LATER_ROUNDS": int(device.LaterRounds), "LAST_ROUND": int(device.LastRound),
	"CACHE_LINE": device.CacheLine, "SLOTS": device.Slots, "CALL_WORDS": len(device.Call{}),
	"ABORTED": int(device.Aborted), "DEADLINE": int(device.Deadline), "LEFT": int(device.Left),
	"MISMATCH": int(device.Mismatch), "BAD_INDEX": int(BadIndex),
	"EMBED_ID": int(device.EmbedID), "GATHER_INDEX": int(device.GatherIndex), "GROUP_OFFSET": int(device.GroupOffset),

	"SORT_KEYS":       SortKeys,
	"SMALL_TILE_ROWS": SmallTileRows, "SMALL_TILE_COLS": SmallTileCols, "SMALL_TILE_THREADS": SmallTileThreads,
	"LARGE_TILE_ROWS": LargeTileRows, "LARGE_TILE_COLS": LargeTileCols, "LARGE_TILE_THREADS": LargeTileThreads,

	"MATVEC_ROWS": MatVecRows, "MATVEC_THREADS": MatVecThreads, "MATVEC_OUTPUTS": MatVecOutputs,
	"MATVEC_WARPS": MatVecWarps, "BANDED_WARPS": BandedWarps,
	"EXPERT_TILE": ExpertTile, "EXPERT_THREADS": ExpertThreads, "CHOOSE_THREADS": ChooseThreads,
	"GRADIENT_TILE": GradientTile, "GRADIENT_THREADS": GradientThreads,

	"STORED_THREADS": StoredThreads, "STORED_OUTPUTS": StoredOutputs, "STORED_WARPS": StoredWarps, "STORED_BAND": StoredBand,
	"NUM_FIELDS":  int(device.NumFields),
	"FIELD_CODES": int(device.FieldCodes), "FIELD_SCALES": int(device.FieldScales), "FIELD_ZEROS": int(device.FieldZeros),
	"FIELD_MINS": int(device.FieldMins), "FIELD_SUPER_SCALES": int(device.FieldSuperScales), "FIELD_SUPER_MINS": int(device.FieldSuperMins),

	"NOISE_BLOCK": device.NoiseBlock, "NUCLEUS_THREADS": NucleusThreads, "ADJUST_THREADS": AdjustThreads,

	"PAGE_TOKENS": device.PageTokens, "MAX_HEAD_DIM": device.MaxHeadDim, "MAX_WIDTH": device.MaxWidth,
	"ATTEND_THREADS": AttendThreads, "DECODE_THREADS": DecodeThreads, "DECODE_HEADS": DecodeHeads,
	"WARP_COLUMNS": WarpColumns, "WIDE_HEADS": WideHeads, "WIDE_PAGES": WidePages,
	"SPLIT_PAGES": SplitPages, "PREFILL_ROWS": PrefillRows, "PREFILL_THREADS": PrefillThreads, "PARTIAL_BYTES": PartialBytes,
	"GRADIENT_ROWS": GradientRows, "GRADIENT_NARROW": GradientNarrow,
	"HOPPER_THREADS": HopperThreads, "HOPPER_BARRIER_BYTES": HopperBarrierBytes,
	"HOPPER_OUTPUTS": HopperOutputs, "HOPPER_STEP": HopperStep, "ARRANGE_THREADS": ArrangeThreads,
}

// structs lists each type after those that it holds.
var structs = []reflect.Type{
	reflect.TypeFor[device.BadIndex](),
	reflect.TypeFor[device.Control](), reflect.TypeFor[Alarm](), reflect.TypeFor[Fault](), reflect.TypeFor[Split](),
	reflect.TypeFor[Copy](), reflect.TypeFor[Matrix](),
	reflect.TypeFor[Routing](), reflect.TypeFor[Choose](), reflect.TypeFor[device.Activate](), reflect.TypeFor[SumExperts](),
	reflect.TypeFor[ActivateGradient](), reflect.TypeFor[device.WeightGradient](), reflect.TypeFor[Repack](), reflect.TypeFor[device.CrossEntropyGradient](),
	reflect.TypeFor[Shuffle](), reflect.TypeFor[Expand](), reflect.TypeFor[Conclude](), reflect.TypeFor[Embed](),
	reflect.TypeFor[ArgMax](), reflect.TypeFor[Rotation](), reflect.TypeFor[Rope](),
	reflect.TypeFor[Plane](), reflect.TypeFor[Stored](), reflect.TypeFor[PackCodes](), reflect.TypeFor[Dequantize](), reflect.TypeFor[MatVec](),
	reflect.TypeFor[device.HeadSquares](), reflect.TypeFor[Attention](),
	reflect.TypeFor[AttendSide](), reflect.TypeFor[AttendGradient](),
	reflect.TypeFor[device.Sampling](), reflect.TypeFor[Sample](),
	reflect.TypeFor[device.Words](), reflect.TypeFor[device.Adjustment](), reflect.TypeFor[device.Adjust](),
	reflect.TypeFor[Operand](), reflect.TypeFor[Move](), reflect.TypeFor[Local](), reflect.TypeFor[Quantize](),
	reflect.TypeFor[device.Loops](), reflect.TypeFor[Term](), reflect.TypeFor[Elementwise](), reflect.TypeFor[Generate](),
	reflect.TypeFor[Lines](), reflect.TypeFor[Reduce](), reflect.TypeFor[Softmax](),
	reflect.TypeFor[device.Moment](), reflect.TypeFor[device.Update](), reflect.TypeFor[device.Squares](), reflect.TypeFor[device.NormGradient](),
	reflect.TypeFor[Step](), reflect.TypeFor[Exchange](),
	reflect.TypeFor[Indexed](), reflect.TypeFor[Sort](), reflect.TypeFor[Groups](), reflect.TypeFor[Grouped](),
}

// declarations is the text of declarations.cuh: the constants and structs above,
// in C++, so that the two languages cannot drift apart.
func declarations() string {
	var b strings.Builder
	b.WriteString("#pragma once\nusing u8 = unsigned char;\nusing u16 = unsigned short;\nusing u32 = unsigned;\n" +
		"using u64 = unsigned long long;\nusing i64 = long long;\n")
	fmt.Fprintf(&b, "constexpr float MIN_SCALE = %xf, MIN_WEIGHT_SUM = %xf;\n", device.MinScale, device.MinWeightSum)
	for _, name := range slices.Sorted(maps.Keys(constants)) {
		fmt.Fprintf(&b, "constexpr int %s = %d;\n", name, constants[name])
	}
	declareFunctions(&b, "FUNC", device.Funcs[:])
	declareFunctions(&b, "COMBINE", device.Combines[:])
	b.WriteString(typeDeclarations())
	for _, t := range structs {
		fmt.Fprintf(&b, "struct %s {\n", t.Name())
		for field := range t.Fields() {
			fmt.Fprintf(&b, "  %s;\n", declare(field.Type, lowerFirstWord(field.Name)))
		}
		fmt.Fprintf(&b, "};\nstatic_assert(sizeof(%s) == %d);\n", t.Name(), t.Size())
	}
	return b.String()
}

func declareFunctions(b *strings.Builder, prefix string, table []device.Function) {
	for i, f := range table {
		fmt.Fprintf(b, "constexpr int %s_%s = %d;\n", prefix, strings.ToUpper(f.Name), i)
	}
}

var scalars = map[reflect.Kind]string{
	reflect.Bool: "bool", reflect.Uint8: "u8", reflect.Uint16: "u16", reflect.Uint32: "u32", reflect.Int32: "int", reflect.Int: "i64", reflect.Uint64: "u64",
	reflect.Float32: "float", reflect.Float64: "double",
}

func declare(t reflect.Type, name string) string {
	switch {
	case t == reflect.TypeFor[device.Ptr]():
		return "char* " + name
	case t.PkgPath() == "sync/atomic":
		return "u64 " + name
	case t.Kind() == reflect.Array:
		return declare(t.Elem(), fmt.Sprintf("%s[%d]", name, t.Len()))
	case t.Kind() == reflect.Struct:
		return t.Name() + " " + name
	}
	return scalars[t.Kind()] + " " + name
}

// lowerFirstWord turns Dst, ID and KVHeads into dst, id and kvHeads.
func lowerFirstWord(name string) string {
	end := len(name)
	if lower := strings.IndexFunc(name, unicode.IsLower); lower >= 0 {
		end = max(lower-1, 1)
	}
	return strings.ToLower(name[:end]) + name[end:]
}
