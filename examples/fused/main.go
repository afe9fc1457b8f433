// Fused ends a tensor-parallel block in one call: it sums the ranks' terms, adds
// the residual, normalises, quantises and gathers. For each route and format it
// prints the bytes that a rank sends, and the error against float64.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"

	"github.com/weft/weft/ccl"
	"github.com/weft/weft/dtype"
	"github.com/weft/weft/mesh"
	"github.com/weft/weft/norm"
	"github.com/weft/weft/quant"
	"github.com/weft/weft/tensor"
)

const ranks, rows, width, eps = 4, 64, 1024, 1e-6

var (
	shape   = tensor.Shape{rows, width}
	formats = []quant.Format{
		{}, {Type: dtype.I8, Group: 128}, {Type: dtype.I8}, {Type: dtype.FP8E4M3}, {Type: dtype.FP8E5M2}, {Type: dtype.FP4E2M1},
	}
)

// A route is picked by how the residual lies.
type route struct {
	name     string
	residual []tensor.Placement
}

var routes = []route{
	{"rows", []tensor.Placement{tensor.Shard(mesh.Axis0, 0)}},
	{"replicated", nil},
	{"hidden", []tensor.Placement{tensor.Shard(mesh.Axis0, 1).Unit(128)}},
}

// term is one rank's part of the sum, and term(ranks) the residual.
func term(rank int) []float32 {
	values := make([]float32, rows*width)
	for i := range values {
		values[i] = float32(math.Sin(float64(i*(rank+1))) * float64(1+i%7))
	}
	return values
}

// distance is the norm of the difference from the float64 answer, over its norm.
func distance(got []float32) float64 {
	sum := make([]float64, len(got))
	for rank := range ranks + 1 {
		for i, v := range term(rank) {
			sum[i] += float64(v)
		}
	}
	var difference float64
	for at := 0; at < len(sum); at += width {
		var squares float64
		for _, v := range sum[at : at+width] {
			squares += v * v
		}
		for i, v := range sum[at : at+width] {
			difference += math.Pow(float64(got[at+i])-v/math.Sqrt(squares/width+eps), 2)
		}
	}
	return math.Sqrt(difference / float64(len(got))) // the answer's mean square is 1
}

// sent is the bytes that the other ranks read from this one, on the way to y.
func (way route) sent(y *tensor.Tensor, f quant.Format) int {
	input, result, scales := dtype.F32.Bytes(rows*width), y.Type().Bytes(rows*width), 0
	if f.Type != 0 {
		s := quant.Scales(y)
		scales = s.Type().Size()
		for _, n := range s.Shape() {
			scales *= n
		}
	}
	if way.name == "replicated" {
		return (ranks - 1) * input // and nothing is left to gather
	}
	if way.name == "hidden" {
		if f.Group == 0 && f.Type != dtype.FP4E2M1 {
			scales *= ranks // every rank proposes a scale for every row
		}
		result += ranks * dtype.F64.Bytes(rows) // the statistics
	}
	return (input + result + scales) * (ranks - 1) / ranks
}

func table(w io.Writer, r *mesh.Rank) error {
	if r.Index(mesh.All) != 0 {
		w = io.Discard
	}
	ccl.SetDefaults(r, ccl.Defaults{Algorithm: ccl.OneShot}) // keeps the replicated route to one exchange
	// In the symmetric heap, the terms are read where they lie.
	x := tensor.FromLocal(r, term(r.Index(mesh.All)), shape, tensor.Partial(mesh.Axis0), tensor.InHeap())

	fmt.Fprintf(w, "%-11s %-9s %10s %8s\n", "route", "format", "bytes sent", "error")
	for _, way := range routes {
		residual := tensor.FromSlice(r, term(ranks), shape, way.residual...)
		for _, f := range formats {
			scope := tensor.Enter(r)
			y, _ := norm.RMS{Eps: eps, Fusion: norm.Fusion{Quant: f}}.AddForward(x, residual)
			sent := way.sent(y, f)
			if f.Type != 0 {
				y = quant.Dequantize(y, dtype.F32)
			}
			got, err := tensor.Read[float32](y)
			if err != nil {
				return err
			}
			fmt.Fprintf(w, "%-11s %-9v %10d %8.1e\n", way.name, f, sent, distance(got))
			scope.Exit()
		}
	}
	return nil
}

func run(ctx context.Context, w io.Writer, device mesh.Device) error {
	// The call with no format has the largest result.
	heap, err := norm.HeapBytes(norm.HeapConfig{Rows: rows, Width: width, Ranks: ranks, Type: dtype.F32})
	if err != nil {
		return err
	}
	config := mesh.Config{Shape: mesh.Shape{ranks}, Device: device, HeapBytes: heap}
	return mesh.Run(ctx, config, func(r *mesh.Rank) error {
		if r.Index(mesh.All) == 0 {
			fmt.Fprintf(w, "%d×%d float32 values on %d ranks, in a heap of %d bytes\n\n", rows, width, ranks, heap)
		}
		return table(w, r)
	})
}

func main() {
	device := flag.String("device", "cpu", "cpu or cuda")
	flag.Parse()
	if err := run(context.Background(), os.Stdout, mesh.Device(*device)); err != nil {
		log.Fatal(err)
	}
}
