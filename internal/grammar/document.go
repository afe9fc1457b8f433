package grammar

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
)

// An object is a JSON object that keeps the order of its keys. The other values
// of a document are as encoding/json gives them, with numbers as json.Number.
type object struct {
	keys   []string
	values map[string]any
}

func parseDocument(source []byte) (any, error) {
	if len(source) > maxSchemaBytes {
		return nil, fmt.Errorf("the schema has %d bytes and the limit is %d", len(source), maxSchemaBytes)
	}
	if err := json.Unmarshal(source, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("the schema is not JSON: %w", err)
	}
	d := json.NewDecoder(bytes.NewReader(source))
	d.UseNumber()
	return parseValue(d, 0)
}

func parseValue(d *json.Decoder, depth int) (any, error) {
	token, err := d.Token()
	if _, opens := token.(json.Delim); !opens {
		return token, err
	}
	if depth == maxNesting {
		return nil, fmt.Errorf("the schema is nested more than %d deep", maxNesting)
	}
	items := []any{}
	for d.More() {
		item, err := parseValue(d, depth+1)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if _, err := d.Token(); err != nil || token == json.Delim('[') {
		return items, err
	}
	o := &object{values: map[string]any{}}
	for ; len(items) > 0; items = items[2:] {
		key := items[0].(string)
		if _, again := o.values[key]; again {
			return nil, fmt.Errorf("the schema has the key %.100q twice in one object", key)
		}
		o.keys, o.values[key] = append(o.keys, key), items[1]
	}
	return o, nil
}

var (
	pointerEscapes   = strings.NewReplacer("~", "~0", "/", "~1")
	pointerUnescapes = strings.NewReplacer("~0", "~", "~1", "/")
)

// below extends a JSON pointer.
func below(path string, key any) string { return path + "/" + pointerEscapes.Replace(fmt.Sprint(key)) }

// child returns what one step of a JSON pointer leads to.
func child(value any, step string) (any, bool) {
	switch value := value.(type) {
	case *object:
		found, ok := value.values[pointerUnescapes.Replace(step)]
		return found, ok
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(value) {
			return value[i], true
		}
	}
	return nil, false
}

// as returns value as a T, which what describes.
func as[T any](value any, path, what string) T {
	t, ok := value.(T)
	if !ok {
		refuse(path, "must be %s", what)
	}
	return t
}

func asNumber(value any, path string) *big.Rat {
	const maxDigits = 400 // above any float64
	text := strings.ToLower(string(as[json.Number](value, path, "a number")))
	mantissa, exponent, scaled := strings.Cut(text, "e")
	if n, err := strconv.Atoi(exponent); len(mantissa) > maxDigits || scaled && (err != nil || n > maxDigits || n < -maxDigits) {
		refuse(path, "a number may have up to %d digits, and an exponent of that size", maxDigits)
	}
	x, _ := new(big.Rat).SetString(text)
	return x
}

func asCount(value any, path string) int32 {
	x := asNumber(value, path)
	if !x.IsInt() || x.Sign() < 0 {
		refuse(path, "must be a whole number that is not negative")
	}
	if x.Cmp(big.NewRat(Unlimited, 1)) > 0 {
		return Unlimited
	}
	return int32(x.Num().Int64())
}

// quote spells a string in JSON, with no escape that it can do without.
func quote(text string) string {
	var b strings.Builder
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	_ = e.Encode(text) // a string always encodes
	return strings.TrimSuffix(b.String(), "\n")
}
