"""The types of the answers, which `.ci/python_messages.py` makes from the .proto files."""

from __future__ import annotations

from ._message import Message


class Report(Message):
    arch: str
    product: str
    mock: bool
    facts: list[GpuFact]
    command: list[str]
    per: str
    passes: list[str]
    kernels: list[KernelReport]
    more_kernels: int
    arithmetic_roofs: list[ArithmeticRoof]
    peak_bytes_per_second: float | None
    warnings: list[str]
    by: str
    next_passes: list[NextPass]
    memory_roofs: list[MemoryRoof]
    coded_warnings: list[Warning]


class Diff(Message):
    base_path: str
    new_path: str
    base: Report | None
    new: Report | None
    gates: list[str]
    failed: bool
    warnings: list[str]
    kernels: list[KernelDiff]
    coded_warnings: list[Warning]
    outcome: str | None
    outcome_sentence: str
    base_runs: int
    new_runs: int
    recorded_time: Change | None
    total_judgements: list[Judgement]
    noise: float | None
    regions: list[RegionDiff]


class PlanResponse(Message):
    arch: str
    mock: bool
    passes: list[Pass]
    lower_bound: int
    optimal: bool
    limiting_block: str
    bound_reason: str
    fewest_split: bool
    confirmed: bool
    metrics: list[MetricReading]
    read_from: list[Substitution]
    translations: list[Substitution]
    definitions: list[Counter]
    escalation: Escalation | None
    warnings: list[str]
    coded_warnings: list[Warning]
    metric_definitions: list[Metric]
    oldest_rocm: str
    newest_rocm: str


class GpuFact(Message):
    name: str
    value: float


class KernelReport(Message):
    name: str
    gpu: str
    process: int
    dispatches: int
    seconds: float | None
    share: float | None
    difference: str
    metrics: list[KernelMetric]
    roofline: RooflinePoint | None
    rank: int | None
    host: str
    ranks: Ranks | None
    grid_size: float | None
    workgroup_size: float | None
    differing_grids: Spread | None
    dispatch: int | None
    facts: list[GpuFact]
    seconds_error: float | None
    verdict: KernelVerdict | None
    findings: list[KernelFinding]
    more_findings: list[KernelFinding]
    open_rules: list[str]
    figures: list[Figure]
    cache_roofline: list[RooflinePoint]
    run: str
    differing_seconds: Spread | None
    no_verdict_reason: str
    captured: Captured | None
    region: str
    pc_samples: KernelSamples | None


class ArithmeticRoof(Message):
    name: str
    flops_per_second: float
    measured_flops_per_second: float | None


class NextPass(Message):
    rules: list[str]
    metrics: list[str]
    command: str


class MemoryRoof(Message):
    level: str
    bytes_per_second: float | None
    measured_bytes_per_second: float | None


class Warning(Message):
    code: str
    message: str


class KernelDiff(Message):
    name: str
    pairing: str
    base: KernelReport | None
    new: KernelReport | None
    time: Change | None
    findings_came: list[str]
    findings_went: list[str]
    judgements: list[Judgement]
    metrics: list[MetricChange]
    scope: DiffScope | None


class Change(Message):
    base: float | None
    new: float | None
    relative: float | None
    error: float | None
    is_within_scatter: bool


class Judgement(Message):
    gate: str
    change: Change | None
    passes_threshold: bool
    failed: bool
    is_undecided: bool


class RegionDiff(Message):
    region: str
    time: Change | None
    judgements: list[Judgement]


class Pass(Message):
    counters: list[str]
    blocks: list[BlockLoad]
    job: Job | None


class MetricReading(Message):
    id: str
    name: str
    placement: str
    passes: list[int]
    counters: list[str]
    parts: list[str]
    reason: str
    known_defect: str


class Substitution(Message):
    requested: str
    collected: str


class Counter(Message):
    name: str
    symbol: str
    block: str
    event: int | None
    expression: str
    description: str
    dimensions: list[Dimension]
    extra: bool


class Escalation(Message):
    pass_count: int
    pmc_groups_path: str
    pmc_groups: list[str]
    commands: list[str]


class Metric(Message):
    id: str
    name: str
    unit: str
    description: str
    table: str
    fields: list[MetricField]
    level: str
    per_dispatch: bool
    priority: bool
    is_part: bool


class KernelMetric(Message):
    id: str
    name: str
    table: str
    unit: str
    passes: list[str]
    values: list[FieldValue]
    counter_unit: str


class RooflinePoint(Message):
    flops_per_byte: float
    flops_per_second: float
    mixes_passes: bool
    is_lower_bound: bool
    level: str


class Ranks(Message):
    count: int
    seconds: Spread | None
    slowest: Location | None
    processes: int


class Spread(Message):
    least: float
    median: float
    most: float


class KernelVerdict(Message):
    bound: str
    rule: str
    reason: str
    evidence: list[Figure]
    load: float | None


class KernelFinding(Message):
    id: str
    title: str
    evidence: list[Figure]
    most_gain: float | None
    advice: str
    extent: float
    location: Location | None


class Figure(Message):
    id: str
    name: str
    unit: str
    value: float | None
    detail: str
    flags: list[str]


class Captured(Message):
    dispatches: int
    seconds: float
    unseen_dispatches: int


class KernelSamples(Message):
    samples: int
    has_lines: bool
    lines: list[SampledLine]
    findings: list[FindingLines]


class MetricChange(Message):
    id: str
    name: str
    unit: str
    base: float | None
    new: float | None
    relative: float | None
    has_moved: bool
    is_percentage: bool
    base_flags: list[str]
    new_flags: list[str]
    error: float | None


class DiffScope(Message):
    only_in_base: Portion | None
    only_in_new: Portion | None
    first_in_base: Portion | None
    first_in_new: Portion | None
    is_reshaped: bool
    is_reweighted: bool
    is_by_total: bool
    base_dispatches: int
    new_dispatches: int


class BlockLoad(Message):
    block: str
    used: int
    limit: int
    counters: list[str]


class Job(Message):
    kernels: list[str]
    gpus: list[int]
    range: str
    options: dict[str, str]
    rotates: bool


class Dimension(Message):
    name: str
    size: int


class MetricField(Message):
    label: str
    formula: str


class FieldValue(Message):
    field: str
    value: float | None
    status: str
    detail: str
    flags: list[str]
    is_total: bool
    least: float | None
    most: float | None
    error: float | None


class Location(Message):
    gpu: str
    process: int
    rank: int | None
    host: str


class SampledLine(Message):
    file: str
    line: int
    inlined_at: str
    instruction: str
    samples: int
    share: float
    least_share: float
    most_share: float
    states: list[SampledState]


class FindingLines(Message):
    id: str
    waits_for: str
    lines: list[SampledLine]
    unclear_samples: int


class Portion(Message):
    dispatches: int
    seconds: float | None


class SampledState(Message):
    state: str
    waits_for: str
    samples: int
