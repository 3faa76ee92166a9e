"""Trades a one-use link for a cookie, and takes that back."""

from typing import Annotated

from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import JSONResponse

from kanban_docker.board import sessions
from kanban_docker.server.dashboard import rendering
from kanban_docker.server.dashboard.site import OurSite

router = APIRouter()


@router.get("/sign-in")
def invitation(request: Request) -> Response:
    return rendering.page(request, "sign_in.html")


@router.post("/sign-in")
def sign_in(request: Request, site: OurSite, secret: Annotated[str, Body(embed=True)]) -> Response:
    reply = JSONResponse({"go": "/"})
    reply.set_cookie(
        site.cookie,
        sessions.redeem(site.board, secret),
        max_age=sessions.LIFETIMES["browser"],
        httponly=True,
        samesite="lax",  # With strict, a link in a chat message would find its reader signed out.
        secure=request.headers["origin"].startswith("https:"),
    )
    return reply


@router.post("/sign-out")
def sign_out(request: Request, site: OurSite) -> Response:
    sessions.withdraw(site.board, request.state.visit.operator.id)
    reply = JSONResponse({"go": "/sign-in"})
    reply.delete_cookie(site.cookie)
    return reply
