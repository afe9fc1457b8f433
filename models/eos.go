package models

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/weft/weft/checkpoint"
)

// idList is one id or a list of them.
type idList []int

func (l *idList) UnmarshalJSON(data []byte) error { return unmarshalList(data, (*[]int)(l)) }

func unmarshalList[T any](data []byte, list *[]T) error {
	if data[0] != '[' && data[0] != 'n' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, list)
}

// readEndIDs joins the end-of-sequence ids of both configs.
func readEndIDs(ckpt *checkpoint.Checkpoint) ([]int, error) {
	var model, generation struct {
		IDs  idList `json:"eos_token_id"`
		Text struct {
			IDs idList `json:"eos_token_id"`
		} `json:"text_config"`
	}
	err := cmp.Or(ckpt.Config(&model), ckpt.GenerationConfig(&generation))
	return slices.Concat(model.IDs, model.Text.IDs, generation.IDs), err
}
