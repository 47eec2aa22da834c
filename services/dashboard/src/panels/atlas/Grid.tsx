// The heat map. Every cell has its figure, and its state as a sign and in words, so that colour only repeats them.
import clsx from "clsx";
import { ArrowDown, ArrowUp, Clock, TrendingDown, TrendingUp } from "lucide-react";
import { type FocusEvent, type KeyboardEvent, useState } from "react";
import { Link } from "wouter";
import style from "./Grid.module.css";
import { profileUrl, traitsUrl } from "./links";
import { driftOf, figure, interval, isExpired, isThin, type Profile, reading, type Trait, unitOf } from "./traits";

export interface Row {
  key: string;
  model: string;
  /** Set where the model was measured at several addresses. */
  endpoint: string;
  profiles: Map<string, Profile>;
}

const SHADES = ["good", "fair", "weak", "poor"] as const;
// The least merit for each shade but the last.
const OF_PERFECT = [0.95, 0.85, 0.6];
const OF_BEST = [0.8, 0.5, 0.25];
const PAGE_ROWS = 10;

function isSound(profile: Profile | undefined): profile is Profile {
  return !!profile && !isThin(profile) && !isExpired(profile);
}

/** A rate or a cost has a perfect value to be judged by. Anything else is judged by the best of its column. */
function shader(trait: Trait, rows: Row[]): (profile: Profile) => string | undefined {
  const higher = trait.direction === "higher";
  const values = rows
    .map(({ profiles }) => profiles.get(trait.key))
    .filter(isSound)
    .map(({ value }) => value);
  const best = trait.unit === "ratio" ? 1 : higher ? Math.max(...values) : Math.min(...values);
  const steps = trait.type === "rate" || trait.unit === "ratio" ? OF_PERFECT : OF_BEST;
  return ({ value, at_least }) => {
    const merit = trait.type === "rate" ? (higher ? value : 1 - value) : higher ? value / best : best / value;
    const shade = steps.filter((least) => !(merit >= least)).length;
    // A lower bound says nothing against a model, and one figure is not the best of anything.
    if ((at_least && shade > 0) || (steps === OF_BEST && values.length < 2)) return undefined;
    return style[SHADES[shade] ?? "poor"];
  };
}

interface Props {
  traits: Trait[];
  rows: Row[];
  /** Those that set the shades, whatever is searched for. */
  among: Row[];
  /** A trait's key, for best first, or that after a minus. Empty is by name. */
  sort: string;
  onSort: (sort: string) => void;
}

export function Grid({ traits, rows, among, sort, onSort }: Props) {
  // One stop for Tab. The header is row 0, and the names are column 0.
  const [stop, setStop] = useState<[number, number]>([1, 0]);
  const tab = (row: number, column: number) =>
    row === Math.min(stop[0], rows.length) && column === Math.min(stop[1], traits.length) ? 0 : -1;
  const shaders = traits.map((trait) => shader(trait, among));
  const by = traits.find(({ key }) => key === sort.replace("-", ""));
  const rising = (by?.direction === "lower") !== sort.startsWith("-");
  const rank = ({ profiles }: Row) => {
    const profile = by && profiles.get(by.key);
    return profile ? (rising ? profile.value : -profile.value) : Number.MAX_VALUE;
  };
  const unsound = ({ profiles }: Row) => Number(!!by && !isSound(profiles.get(by.key)));
  const sorted = rows.toSorted((a, b) => unsound(a) - unsound(b) || rank(a) - rank(b));

  function press(event: KeyboardEvent<HTMLTableElement>) {
    const [row, column] = placeOf(event);
    const goal = {
      ArrowLeft: [row, column - 1],
      ArrowRight: [row, column + 1],
      ArrowUp: [row - 1, column],
      ArrowDown: [row + 1, column],
      PageUp: [Math.max(row - PAGE_ROWS, 1), column],
      PageDown: [Math.min(row + PAGE_ROWS, rows.length), column],
      Home: [event.ctrlKey ? 1 : row, 0],
      End: [event.ctrlKey ? rows.length : row, traits.length],
    }[event.key] as [number, number] | undefined;
    if (!goal || event.altKey || event.metaKey) return;
    event.preventDefault();
    event.currentTarget.rows[goal[0]]?.cells[goal[1]]?.querySelector<HTMLElement>("[tabindex]")?.focus();
  }
  return (
    <div className={style.frame}>
      <table
        // biome-ignore lint/a11y/noNoninteractiveElementToInteractiveRole: a grid is a table that takes the arrow keys
        role="grid"
        aria-label="Traits by model"
        className={style.grid}
        onKeyDown={press}
        onFocus={(event) => setStop(placeOf(event))}
      >
        <thead>
          <tr>
            <th scope="col" aria-sort={by ? undefined : "ascending"}>
              <button type="button" tabIndex={tab(0, 0)} onClick={() => onSort("")}>
                Model
              </button>
            </th>
            {traits.map((trait, column) => (
              <th
                key={trait.key}
                scope="col"
                aria-sort={trait !== by ? undefined : rising ? "ascending" : "descending"}
              >
                <button
                  type="button"
                  tabIndex={tab(0, column + 1)}
                  title={`${trait.meaning} ${trait.direction === "higher" ? "Higher" : "Lower"} is better.`}
                  onClick={() => onSort(sort === trait.key ? `-${trait.key}` : trait.key)}
                >
                  {trait.title}
                  {unitOf(trait) && ` (${unitOf(trait)})`}
                  {trait === by && (rising ? <ArrowUp /> : <ArrowDown />)}
                </button>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {sorted.map(({ key, model, endpoint, profiles }, row) => (
            <tr key={key}>
              <th scope="row">
                <Link href={traitsUrl(model)} tabIndex={tab(row + 1, 0)}>
                  {model.split(/(?<=\/)/).flatMap((piece, place) => [piece, <wbr key={place} />])}
                  {endpoint && <span className="muted"> at {endpoint.slice(0, 6)}</span>}
                </Link>
              </th>
              {traits.map((trait, column) => (
                <td key={trait.key}>
                  <Cell
                    trait={trait}
                    profile={profiles.get(trait.key)}
                    shade={shaders[column]}
                    tabIndex={tab(row + 1, column + 1)}
                  />
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function placeOf({ target }: KeyboardEvent | FocusEvent): [row: number, column: number] {
  const cell = (target as HTMLElement).closest<HTMLTableCellElement>("td, th");
  return [cell?.closest("tr")?.rowIndex ?? 0, cell?.cellIndex ?? 0];
}

interface CellProps {
  trait: Trait;
  profile?: Profile;
  shade?: (profile: Profile) => string | undefined;
  tabIndex: number;
}

function Cell({ trait, profile, shade, tabIndex }: CellProps) {
  if (!profile) {
    return (
      <span className={clsx(style.cell, style.none)} tabIndex={tabIndex}>
        <span aria-hidden>–</span>
        <span className="unseen">Not measured</span>
      </span>
    );
  }
  const [thin, expired, drift] = [isThin(profile), isExpired(profile), driftOf(profile)];
  const states = [thin && "too little evidence", expired && "expired", drift && `drifted ${drift}`].filter(Boolean);
  const said = [reading(trait, profile), ...states].join(", ");
  return (
    <Link
      href={profileUrl(profile.profile_id)}
      tabIndex={tabIndex}
      aria-label={said}
      title={`${said}\n95% interval: ${interval(trait, profile)}\nSamples: ${profile.samples}`}
      className={clsx(style.cell, thin && style.thin, expired && style.expired, isSound(profile) && shade?.(profile))}
    >
      {expired && <Clock />}
      {profile.at_least && "≥"}
      {figure(trait, profile.value)}
      {thin && "?"}
      {drift && (drift === "up" ? <TrendingUp /> : <TrendingDown />)}
    </Link>
  );
}

export function Legend() {
  return (
    <ul className={style.legend} aria-label="Legend">
      <li>
        Better
        {SHADES.map((shade) => (
          <span key={shade} className={clsx(style.cell, style[shade])} />
        ))}
        Worse
      </li>
      <li>
        <span className={clsx(style.cell, style.thin)}>?</span> Too little evidence
      </li>
      <li>
        <span className={clsx(style.cell, style.expired)}>
          <Clock />
        </span>
        Expired
      </li>
      <li>
        <span className={style.cell}>≥</span> At least: the probe ended first
      </li>
      <li>
        <span className={style.cell}>
          <TrendingDown />
        </span>
        Drifted lately
      </li>
      <li>
        <span className={style.cell}>–</span> Not measured
      </li>
    </ul>
  );
}
