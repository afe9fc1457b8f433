package template

// tests are what follows is.
var tests map[string]builtin

func findTest(name string) builtin {
	if tests[name] == nil {
		panic(unsupported("the test %.40q", name))
	}
	return tests[name]
}

func init() {
	leaves := func(r *renderer, v, divisor value, remainder integer) value {
		return boolean(r.equal(r.operate("%", v, divisor), remainder))
	}
	tests = map[string]builtin{
		"odd":         takes("", func(r *renderer, v value, _ []value) value { return leaves(r, v, integer(2), 1) }),
		"even":        takes("", func(r *renderer, v value, _ []value) value { return leaves(r, v, integer(2), 0) }),
		"divisibleby": takes("num", func(r *renderer, v value, a []value) value { return leaves(r, v, a[0], 0) }),
		"sameas":      takes("other", func(r *renderer, v value, a []value) value { return boolean(r.same(v, a[0])) }),
	}
	for name, holds := range map[string]func(value) bool{
		"undefined": is[undefined], "none": is[none], "boolean": is[boolean], "float": is[float],
		"string": is[str], "mapping": is[*dict], "iterable": iterable,
		"defined":  func(v value) bool { return !is[undefined](v) },
		"true":     func(v value) bool { return v == boolean(true) },
		"false":    func(v value) bool { return v == boolean(false) },
		"integer":  func(v value) bool { return is[integer](v) || is[longInteger](v) },
		"number":   func(v value) bool { return number(v, nil) != nil || is[longInteger](v) },
		"sequence": func(v value) bool { return indexable(v) || is[*dict](v) || is[undefined](v) },
		"callable": func(v value) bool { return is[*function](v) || is[*loop](v) || is[undefined](v) },
		"escaped":  func(v value) bool { return is[str](v) && v.(str).markup },
	} {
		tests[name] = takes("", func(_ *renderer, v value, _ []value) value { return boolean(holds(v)) })
	}
	for name, holds := range map[string]func(string) bool{"lower": isLowerText, "upper": isUpperText} {
		tests[name] = onText("", func(r *renderer, s str, _ []value) value {
			r.step(len(s.text) / 4)
			return boolean(holds(s.text))
		})
	}
	for operator, names := range map[string]string{
		"==": "== eq equalto", "!=": "!= ne", "<": "< lt lessthan", "<=": "<= le", ">": "> gt greaterthan", ">=": ">= ge", "in": "in",
	} {
		for name := range words(names) {
			tests[name] = takes("other /", func(r *renderer, v value, a []value) value { return boolean(r.compare(operator, v, a[0])) })
		}
	}
}
