package grammar

import (
	"encoding/binary"
	"iter"
	"math/big"
	"slices"
)

// A conjunction is schemas that one value must all fit. Combining schemas is
// only listing them, so references stay lazy and any allOf can be merged.
type conjunction []*schema

func (all conjunction) key() string {
	var key []byte
	for _, s := range all {
		key = binary.AppendUvarint(key, uint64(s.serial))
	}
	return string(key)
}

// with adds those of the schemas that are not nil or already there.
func (all conjunction) with(schemas ...*schema) conjunction {
	all = slices.Clip(all)
	for _, s := range schemas {
		if s != nil && !slices.Contains(all, s) {
			all = append(all, s)
		}
	}
	return all
}

// A branch is one way through every union of a conjunction. Only the own
// keywords of its schemas are left to count.
type branch struct {
	conjunction
	taken []taken
}

type taken struct {
	union *union
	index int
}

// branches yields those of a conjunction, but for some that nothing fits.
func (c *compiler) branches(all conjunction) iter.Seq[branch] {
	return func(yield func(branch) bool) {
		var expand func(seen conjunction, add []*schema, unions []*union, path []taken) bool
		expand = func(seen conjunction, add []*schema, unions []*union, path []taken) bool {
			seen, unions = slices.Clip(seen), slices.Clip(unions)
			var include func(list []*schema)
			include = func(list []*schema) {
				for _, s := range list {
					if c.spend(2 + len(seen)/4); !slices.Contains(seen, s) {
						include(s.all) // first, so that a base's properties come before its heir's
						seen = append(seen, s)
						for i := range s.unions {
							unions = append(unions, &s.unions[i])
						}
					}
				}
			}
			include(add)
			if seen.types() == 0 {
				return true
			}
			if len(unions) == 0 {
				return yield(branch{slices.DeleteFunc(slices.Clone(seen), func(s *schema) bool { return !s.constrains }), path})
			}
			for i, s := range unions[0].branches {
				c.spend(len(path))
				if !expand(seen, []*schema{s}, unions[1:], append(slices.Clip(path), taken{unions[0], i})) {
					return false
				}
			}
			return true
		}
		expand(nil, all, nil, nil)
	}
}

func (all conjunction) types() types {
	t := allTypes
	for _, s := range all {
		t &= s.types
	}
	return t
}

// meant is the types to generate. Where none is stated, they are those that the
// keywords speak of: whoever lists properties expects an object.
func (all conjunction) meant() types {
	var hinted types
	for _, s := range all {
		hinted |= s.hinted
	}
	if t := all.types(); t != allTypes || hinted == 0 {
		return t
	}
	return hinted
}

func (all conjunction) count(of func(*schema) count) count {
	n := anyCount
	for _, s := range all {
		n = n.and(of(s))
	}
	return n
}

func (all conjunction) bounds() (bounds []bound) {
	for _, s := range all {
		bounds = append(bounds, s.bounds...)
	}
	return bounds
}

// step is what a number must be a multiple of, or nil.
func (c *compiler) step(all conjunction) (step *big.Rat) {
	if all.types()&fractionType == 0 {
		step = big.NewRat(1, 1)
	}
	for _, s := range all {
		if s.multipleOf != nil && step == nil {
			step = s.multipleOf
		} else if s.multipleOf != nil {
			step = commonMultiple(step, s.multipleOf)
			c.spend(step.Num().BitLen())
		}
	}
	return step
}

// strings returns what a string must match, and its length.
func (c *compiler) strings(all conjunction, withFormats bool) (*dfa, count) {
	d, length := anyString, all.count(func(s *schema) count { return s.length })
	for _, s := range all {
		if s.pattern != nil {
			d = c.intersect(d, s.pattern)
		}
		if s.format != nil && withFormats {
			d, length = c.intersect(d, s.format.strings()), length.and(s.format.length)
		}
	}
	return d, length
}

// items returns how many there may be, and how many have schemas of their own.
func (all conjunction) items() (n count, prefix int) {
	for _, s := range all {
		prefix = max(prefix, len(s.prefix))
	}
	return all.count(func(s *schema) count { return s.itemCount }), prefix
}

func (c *compiler) item(all conjunction, i int) (item conjunction) {
	for _, s := range all {
		if c.spend(1 + len(item)/4); i < len(s.prefix) {
			item = item.with(s.prefix[i])
		} else {
			item = item.with(s.items)
		}
	}
	return item
}

// member is what a property's value must fit. Declared finds its schema among
// properties, and matches tells whether a pattern covers its name.
func (c *compiler) member(all conjunction, declared func(*schema) *schema, matches func(*dfa) bool) (value conjunction) {
	for _, s := range all {
		c.spend(1 + len(value)/4)
		covered := declared(s) != nil
		value = value.with(declared(s))
		for _, p := range s.patterned {
			if c.spend(1 + len(value)/4); matches(p.names) {
				value, covered = value.with(p.value), true
			}
		}
		if !covered {
			value = value.with(s.additional)
		}
	}
	return value
}

func (c *compiler) property(all conjunction, name string) conjunction {
	return c.member(all, func(s *schema) *schema { return s.properties[name] }, func(d *dfa) bool {
		c.spend(len(name) / 4)
		return d.matches(name)
	})
}

// names returns the properties that are declared and then any others that are
// required, and for each whether it is.
func (c *compiler) names(all conjunction) (names []string, required map[string]bool) {
	required = map[string]bool{}
	add := func(list []string, must bool) {
		for _, name := range list {
			c.spend(1 + len(name)/64)
			if _, known := required[name]; !known {
				names = append(names, name)
			}
			required[name] = must
		}
	}
	for _, s := range all {
		add(s.names, false)
	}
	for _, s := range all {
		add(s.required, true)
	}
	return names, required
}

// takesOthers reports whether to generate properties that no name or pattern
// declares. JSON Schema allows them unless it is told not to, but whoever
// declares some and says nothing of others does not want them.
func (all conjunction) takesOthers() bool {
	declares, invites := false, false
	for _, s := range all {
		if s.additional != nil && s.additional.types == 0 {
			return false
		}
		declares, invites = declares || s.properties != nil || s.patterned != nil, invites || s.additional != nil
	}
	return invites || !declares
}
