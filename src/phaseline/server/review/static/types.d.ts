// Types shared by the review page's modules. Times are in seconds. `views.py` produces the *Data types.

type TimeRange = { start: number; end: number };
type Segment = TimeRange & { label: string; confidence?: number; interval?: [number, number] | null };
/** A segment, a gap (`label` is null) or a range with a `status`. */
type Interval = Omit<Segment, "label"> & { label: string | null; status?: string };
/** Sorted segments by level. */
type Timeline = ReadonlyMap<string, Segment[]>;
type TimelineData = [string, Segment[]][];
type CaseComment = { time: number; text: string };
/** One undo step. `masked` holds the segments that the "unlabelled" status hides. */
type Content = { timeline: Timeline; masked: Timeline; comments: CaseComment[] };
type ContentData = { levels: TimelineData; masked: TimelineData; comments: CaseComment[] };
type SaveAction = "save" | "review" | "withdraw";
/** Unsaved edits in transit to the page of a restarted server. */
type RecoveryData = {
  datasetId: string;
  action: SaveAction;
  content: ContentData;
  base: ContentData;
  unacknowledged: ContentData[];
};

type Swatch = { name: string; number: number | ""; style: string };
type VocabularyData = { name: string; labels: Swatch[] }[];
type UncertainPoint = { time: number; level: string | null; reason: string };
type CaseSummaryData = {
  name: string;
  state: "unlabelled" | "predicted" | "labelled" | "draft" | "reviewed" | "edited" | "damaged";
  heldOut: boolean;
  doubt: number | null;
  duration: number;
  levels: TimelineData;
  comments: CaseComment[];
  error?: string;
};
type SaveStateData = Pick<CaseSummaryData, "state"> & {
  version: string;
  reviewed: TimelineData | null;
  vocabulary: VocabularyData;
};
type CaseData = CaseSummaryData &
  SaveStateData &
  ContentData & {
    source: string | null;
    labels: TimelineData | null;
    prediction: TimelineData | null;
    predictionAsLabels: TimelineData | null;
    uncertainPoints: UncertainPoint[];
    unsure: [string, [number, number][]][];
    confidenceThreshold: number;
    statusDescriptions: Record<string, string>;
    readOnlyReason: string | null;
    commentsError: string | null;
    datasetId: string;
  };
type CaseListData = {
  directoryName: string;
  warnings: string[];
  cases: CaseSummaryData[];
  vocabulary: VocabularyData;
};
type SourceData = {
  duration: number;
  rate: number;
  missing: [number, number][];
  direct: boolean;
  fragmentSeconds: number;
  fragmentType: string;
};
/** Response bodies by method and path. */
type Responses = {
  GET: { cases: CaseListData; case: CaseData; source: SourceData };
  PUT: { case: SaveStateData };
  POST: { vocabulary: { level: string; label: string | null; vocabulary: VocabularyData } };
};

/** `singleShot` commands ignore key auto-repeat and the second click of a double click. */
type Command = { name: string; keys: string[]; run(): unknown; isEnabled?(): boolean; singleShot?: boolean };
type Commands = ReturnType<typeof import("./commands.js").createCommands>;
type MenuItem = { name: string; note: string; run(): unknown };
/** A ribbon's level and timeline. `kind` names a read-only reference, and is null for the editable one. */
type Lane = { level: string; kind: string | null; getTimeline(): Timeline };
type Block = { from: number; to?: number; swatch?: Swatch; showName?: boolean };
/** The state of one open case. `signal` aborts when the user navigates away. */
type EditorContext = {
  session: import("./session.js").Session;
  cursor: import("./cursor.js").Cursor;
  player: import("./player.js").Player | null;
  signal: AbortSignal;
};

type Child = Node | string | number | false | null | undefined;
type Children = Child | Child[];
type TagOf<Selector> = Selector extends `${infer Tag}.${string}` ? Tag : Selector;
type ElementOf<Selector> = HTMLElementTagNameMap[TagOf<Selector> & keyof HTMLElementTagNameMap];
type Properties<Selector> = Partial<ElementOf<Selector>> & { [attribute: `data-${string}`]: string | number };
