import { Fragment } from "react";
import { Link } from "wouter";
import { modelUrl } from "./links";

/** A link to a model. Names differ at their ends, so a long one wraps at its slashes and is not cut. */
export function ModelName({ name }: { name: string }) {
  const [provider, ...rest] = name.split(/(?<=\/)/);
  return (
    <Link href={modelUrl(name)}>
      <span className={rest.length ? "muted" : undefined}>{provider}</span>
      {rest.map((piece, place) => (
        <Fragment key={place}>
          <wbr />
          {piece}
        </Fragment>
      ))}
    </Link>
  );
}
