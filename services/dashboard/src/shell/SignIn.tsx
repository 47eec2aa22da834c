import { useMutation, useQuery } from "@tanstack/react-query";
import { signInOptions, signInWithToken } from "../api/signIn";
import logo from "../logo.svg";
import { Button } from "../ui/Button";
import { Field, Input } from "../ui/Form";
import { Ticks } from "../ui/Marks";
import { Problem } from "../ui/States";
import style from "./SignIn.module.css";

export function SignIn({ linkError }: { linkError: Error | null }) {
  const signIn = useMutation({ mutationFn: signInWithToken });
  const options = useQuery({ queryKey: ["sign-in"], queryFn: signInOptions, gcTime: 0 });
  const { oidc, problem } = options.data ?? {};
  const next = encodeURIComponent(location.pathname + location.search);
  const hint = oidc
    ? "If you have been given one."
    : "An admin gives you one. On your own machine, `terret token` prints it.";
  return (
    <main className={style.signIn}>
      <img src={logo} alt="" width={40} height={40} />
      <h1>Sign in to Terret</h1>
      {!oidc && !options.isPending && (
        <p className="muted">
          Run <code>terret open</code> in a terminal, or paste your token.
        </p>
      )}
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          signIn.mutate(String(new FormData(event.currentTarget).get("token")).trim());
        }}
      >
        {oidc && (
          <Button look="primary" onClick={() => location.assign(`${oidc.url}?next=${next}`)}>
            <span className="clip">Continue with {oidc.name}</span>
          </Button>
        )}
        <Problem error={problem} />
        {oidc && <p className={style.or}>or</p>}
        <Field label="Token" hint={<Ticks text={hint} />}>
          <Input name="token" type="password" autoComplete="current-password" required />
        </Field>
        <Button type="submit" look={oidc ? "plain" : "primary"} busy={signIn.isPending}>
          Sign in
        </Button>
        <Problem error={signIn.isIdle ? (linkError ?? options.error) : signIn.error} />
      </form>
    </main>
  );
}
