package triage

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
)

// Limits on one condition.
const (
	maxConditionLength = 10_000
	// maxConditionCost is in CEL's units: about one for each operation, and for each ten bytes searched.
	maxConditionCost = 1_000_000
)

// Condition is a compiled CEL expression about a letter.
type Condition struct {
	Written string // as the user wrote it, which is what may be shown

	source    string
	program   cel.Program
	readsBody bool
}

var conditionEnv = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{
		ext.Strings(), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.EnableIdentifierEscapeSyntax(),
		cel.ParserExpressionSizeLimit(maxConditionLength),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals(), knownWords{}),
	}
	for _, v := range variables {
		options = append(options, cel.Variable(v.name, v.kind))
	}
	return cel.NewEnv(options...)
})

// Compile checks an expression. Its errors complete a sentence about it.
func Compile(source string) (*Condition, error) {
	env, err := conditionEnv()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, explainIssue(issues.Errors()[0])
	}
	if kind := checked.OutputType(); !kind.IsExactType(cel.BoolType) && !kind.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("gives a %s, not true or false; compare it with something", kind)
	}

	c := &Condition{Written: source, source: source}
	for _, reference := range checked.NativeRep().ReferenceMap() {
		c.readsBody = c.readsBody || strings.HasPrefix(reference.Name, "body")
	}
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	// Counting the cost takes longer than most expressions do, so it is left out where no letter can reach the limit.
	if estimate, err := env.EstimateCost(checked, unknownSizes{}); err != nil || estimate.Max > maxConditionCost {
		options = append(options, cel.CostLimit(maxConditionCost))
	}
	if c.program, err = env.Program(checked, options...); err != nil {
		return nil, fmt.Errorf("does not compile: %w; correct the expression", err)
	}
	return c, nil
}

func explainIssue(issue *cel.Error) error {
	message, _, _ := strings.Cut(issue.Message, " (in container")
	remedy := `correct it; CEL is written as body.amount > 1000 && headers["x-tenant"] == "eu"`
	switch {
	case strings.Contains(message, "undeclared reference"):
		names := make([]string, len(variables))
		for i, v := range variables {
			names[i] = v.name
		}
		remedy = "put text in quotes, or use one of " + strings.Join(names, ", ")
	case strings.Contains(message, "type("):
		remedy = "the message's type is called message_type"
	case strings.Contains(message, "; "):
		message, remedy, _ = strings.Cut(message, "; ")
	}
	if issue.Location.Column() < 0 {
		return fmt.Errorf("does not compile: %s; %s", message, remedy)
	}
	return fmt.Errorf("does not compile at character %d: %s; %s", issue.Location.Column()+1, message, remedy)
}

// String returns the expression on one line.
func (c *Condition) String() string { return strings.Join(strings.Fields(c.Written), " ") }

var errNotBoolean = errors.New("the result is not true or false")

func (c *Condition) holds(s *subject) (bool, error) {
	result, _, err := c.program.Eval(s)
	if _, isBoolean := result.(types.Bool); err == nil && !isBoolean {
		err = errNotBoolean
	}
	return err == nil && result == types.True, err
}

// unknownSizes tells CEL's estimator that a message can hold anything.
type unknownSizes struct{}

func (unknownSizes) EstimateSize(cost.AstNode) *cost.SizeEstimate { return nil }

func (unknownSizes) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}

// knownWords refuses a misspelt reason or property, which would compile and never match.
type knownWords struct{}

func (knownWords) Name() string { return "coroner.known_words" }

func (knownWords) Validate(_ *cel.Env, _ cel.ValidatorConfig, checked *ast.AST, issues *cel.Issues) {
	isVariable := func(e ast.Expr, name string) bool { return e.Kind() == ast.IdentKind && e.AsIdent() == name }
	checkReason := func(e ast.Expr) {
		if text, ok := e.AsLiteral().(types.String); ok && string(parseReason(string(text))) != string(text) {
			issues.ReportErrorAtID(e.ID(), "%q is not a reason; use expired, maxlen, rejected, delivery_limit or unknown", string(text))
		}
	}
	ast.PreOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if field := e.AsSelect(); e.Kind() == ast.SelectKind && isVariable(field.Operand(), "properties") {
			if _, known := propertyValues(&emptyHeader)[field.FieldName()]; !known {
				issues.ReportErrorAtID(e.ID(), "there is no property %s; use an AMQP name such as app_id, or look in headers", field.FieldName())
			}
		}
		call := e.AsCall()
		if e.Kind() != ast.CallKind || len(call.Args()) != 2 || !isVariable(call.Args()[0], "reason") {
			return
		}
		switch call.FunctionName() {
		case operators.Equals, operators.NotEquals:
			checkReason(call.Args()[1])
		case operators.In:
			for _, element := range call.Args()[1].AsList().Elements() {
				checkReason(element)
			}
		}
	}))
}
